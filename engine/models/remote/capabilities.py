"""What has been learned about a host and its model from their answers. It is saved in the home across restarts."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from config.models import ModelSettings
from engine.models.output.formats import OutputFormat

log = logging.getLogger(__name__)

FOLDER_NAME = "hosts"


class Capabilities(BaseModel):
    """What one model on one host supports. The defaults describe a host that has not been asked anything yet."""

    has_answered: bool = False
    reasoning_tokens: int = 0
    """The tokens to allow for reasoning. Above 0, the model reasons even when it is asked not to."""
    prompt_opens: OutputFormat | None = None
    """The format of the reasoning, if the host's template opens it and the host leaves it in the answer."""
    json_in_reasoning: bool = False
    most_tokens: int | None = None
    """The highest length cap to send, if the host has refused a higher one."""
    length_parameter: str | None = None
    system_role: bool = True
    native_tools: bool = True
    refused_fields: set[str] = set()
    refused_values: dict[str, set[float]] = {}
    """The values that were refused, by field, for fields in which the host accepts other values."""
    refused_schemas: dict[str, int] = {}
    """The number of forms of `response_format` that each schema was refused in, by the schema's digest."""
    ignored_fields: set[str] = set()
    cut_off: int = 0
    """How many answers have been stopped before their end."""

    def describe(self) -> list[str]:
        """Return a short phrase for each thing that sets this host apart."""
        values = [f"{field} = {value:g}" for field, own in self.refused_values.items() for value in sorted(own)]
        refused = ", ".join([*sorted(self.refused_fields), *values])
        ignored = ", ".join(sorted(self.ignored_fields))
        phrases = {
            f"always reasons, and gets {self.reasoning_tokens:,} more tokens for that": self.reasoning_tokens,
            "leaves its reasoning in the answer, where it is taken out": self.prompt_opens,
            "returns JSON in its reasoning field": self.json_in_reasoning,
            f"takes a length cap of {self.most_tokens or 0:,} at most": self.most_tokens,
            f"refuses {refused}, so that is not sent": refused,
            f"does not apply {ignored} from a request (on Ollama, use the model's Modelfile)": self.ignored_fields,
            "has no system role": not self.system_role,
            "has no tool calls of its own, so it is asked for JSON": not self.native_tools,
            "refuses some JSON schemas": self.refused_schemas,
            f"cut-off answers so far: {self.cut_off:,}": self.cut_off,
        }
        return [phrase for phrase, holds in phrases.items() if holds]


def schema_digest(schema: str) -> str:
    """Return a short name for a JSON schema."""
    return hashlib.sha256(schema.encode()).hexdigest()[:16]


def capabilities_path(home: Path, settings: ModelSettings) -> Path:
    """Return the file for this host and model. A change to a setting that shapes its answers starts a new one."""
    identity = settings.model_dump_json(include={"base_url", "model", "extra_body", "length_parameter"})
    return home / FOLDER_NAME / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"


def load_capabilities(path: Path) -> Capabilities:
    """Return what was saved there. A missing or damaged file only means that it is all learned again."""
    with suppress(OSError, ValidationError):
        return Capabilities.model_validate_json(path.read_bytes())
    return Capabilities()


def save_capabilities(path: Path, capabilities: Capabilities) -> None:
    """Write the capabilities to the file. A failure is only logged, so that the reply still goes out."""
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_text(capabilities.model_dump_json(), "utf-8")
    except OSError as error:
        log.info("What was learned about a model server could not be saved: %s", error.strerror)
