"""The settings of models, their LoRAs and the pool."""

import ipaddress
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr

from config.fields import Json, Table, Text, Url, Variable


class Sampling(Table):
    temperature: float | None = Field(default=None, ge=0, le=2)
    """0 always takes the likeliest word. Unset: 0.6 locally, else the server's choice."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """Unset: 0.95 locally."""
    top_k: int | None = Field(default=None, ge=1, le=1000)
    """Unset: 40 locally."""
    min_p: float | None = Field(default=None, ge=0, le=1)
    """Unset: 0 locally."""
    repeat_penalty: float | None = Field(default=None, ge=1, le=2)
    """Unset: 1.05 locally."""

    def chosen(self) -> dict[str, float]:
        """The sampling settings that are set."""
        return self.model_dump(include=set(Sampling.model_fields), exclude_none=True)


class ModelSettings(Sampling):
    """A language model. Agents that name the same one share it. "Local" means llama.cpp and transformers."""

    backend: Literal["llama.cpp", "transformers", "openai"]
    """`llama.cpp` and `transformers` run the model here. `openai` calls any OpenAI-compatible server."""
    model: Text
    """Local: a hub repository, a folder or (llama.cpp) a GGUF file. openai: the server's name for it."""
    trainable: Text | None = None
    """For training: the same model as safetensors, in a hub repository or a folder. Unset: a local `model` itself."""
    context_tokens: int = Field(default=4096, ge=512)
    """The window for prompt and reply together. A smaller one that the model or its server reports wins."""
    reply_tokens: int = Field(default=400, ge=8)
    """The longest reply. One that reaches it is posted with a note that it was cut off."""
    reasoning_tokens: int = Field(default=16_384, ge=8)
    """The most that a model may reason before one answer, besides `reply_tokens`. Locally, a quarter of the window at
    most."""
    transcript_tokens: int | None = Field(default=None, ge=64)
    """Most recent talk in a prompt. Unset: 900 locally, else half the window."""
    reasoning: bool = False
    """Let a model that can reason do so first. Holds locally and on Ollama, llama-server and vLLM."""
    chat_template: Text | None = None
    """Local: a Jinja file, or `"chatml"`, to use in place of the model's own template."""
    cache_tokens: int = Field(default=12_000, ge=0)
    """Local: how much of what the model has read is kept. Less if the memory budget is too small for it."""
    threads: int | None = Field(default=None, ge=1)
    """Local: processor threads. Unset: the physical cores that Coterie may use."""
    gpu_layers: int | None = Field(default=None, ge=0)
    """llama.cpp: layers to put on the GPU. Unset: as many as fit. 0 keeps transformers off the GPU too."""
    quantization: Literal["Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "F16"] | None = None
    """llama.cpp: what to download or convert to. Unset: Q4_K_M, or Q8_0 below a billion parameters."""
    file: Text | None = None
    """llama.cpp: the GGUF file to take from a hub repository that has several."""
    base_url: Annotated[list[Url], BeforeValidator(lambda urls: [urls] if isinstance(urls, str) else urls)] = []
    """openai: the server's address, usually ending in `/v1`, or a list of servers that have the same model."""
    concurrency: int | None = Field(default=None, ge=1)
    """openai: the most requests at one server at once. Models on one server share the lowest limit. Unset: 4."""
    api_key: SecretStr | None = None
    """openai: the key, if the server wants one."""
    api_key_env: Variable | None = None
    """openai: an environment variable that holds the key."""
    tokenizer: Text | None = None
    """openai: a hub repository or `tokenizer.json` to count tokens with. See [Models](models.md)."""
    length_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    """openai: the name of the length cap. Unset: whichever the server accepts."""
    extra_body: dict[str, Json] = {}
    """openai: further fields for each request, as in `{ reasoning_effort = "none" }`."""
    vision: bool = False
    """openai: the model can see, so it is shown the pictures that are sent to its agents."""
    native_tools: bool = True
    """openai: use the server's own tool calls, until it refuses them. Off: ask for JSON, as of a local model."""
    timeout_seconds: float = Field(default=300, gt=0)
    """openai: the longest that one reply may take."""
    outage_seconds: float = Field(default=180, ge=0)
    """openai: how long a message waits for a server that is restarting or over its rate limit. 0: it fails at once."""
    paid: bool | None = None
    """Whether the daily token caps apply. Unset: yes for a server outside this machine and its network."""

    @property
    def is_local(self) -> bool:
        return self.backend != "openai"

    @property
    def is_paid(self) -> bool:
        return any(map(_is_outside, self.base_url)) if self.paid is None else self.paid


def _is_outside(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith((".local", ".localhost", ".lan", ".internal", ".home.arpa"))


class EmbedderSettings(Table):
    """What turns text into vectors. A change is noticed, and memory is embedded again in the background."""

    backend: Literal["default", "sentence-transformers", "openai"] = "default"
    """`default` is all-MiniLM-L6-v2, for English. `sentence-transformers` needs the torch extra."""
    model: Text | None = None
    """sentence-transformers: a hub repository or a folder. openai: the server's name for it."""
    base_url: Url | None = None
    """openai: the server's address, usually ending in `/v1`."""
    api_key: SecretStr | None = None
    """openai: the key, if the server wants one."""
    api_key_env: Variable | None = None
    """openai: an environment variable that holds the key."""
    query_prefix: str = ""
    """What the model wants before a query, as `"query:"` for E5 or `"search_query:"` for Nomic's."""
    passage_prefix: str = ""
    """The same, before stored text."""
    paid: bool | None = None
    """Whether `limits.daily_tokens` applies. Unset: yes for a server outside this machine and its network."""

    @property
    def is_paid(self) -> bool:
        return _is_outside(self.base_url or "") if self.paid is None else self.paid


class LoraSettings(Table):
    """A LoRA that agents on its model can wear."""

    model: Text
    """A key under `[models]`: the base that it was trained on."""
    source: Text
    """Local: a PEFT folder or hub repository, or (llama.cpp) a GGUF file. A server: its name there."""
    scale: float = Field(default=1, gt=0, le=4)
    """Its strength. vLLM has no such setting."""
    check_base: bool = True
    """Refuse it if it names another base. Turn this off for a renamed copy of the same model."""


class TrainedLora(LoraSettings):
    """One that Coterie has trained. On Ollama, its source is the name of a derived model."""

    memory_id: int = Field(exclude=True)


class PoolSettings(Table):
    """The models that run on this machine."""

    memory_gb: float | None = Field(default=None, gt=0)
    """What loaded models may take together, in RAM and on the GPU. Unset: 80% of the RAM."""
    idle_minutes: float = Field(default=60, ge=0)
    """A model that has not been used for this long is unloaded. 0: never."""
    read_ahead: bool = True
    """Read the conversation while nobody is waiting. Turning it off saves power, and delays the first word."""
    ner: Text = "dslim/bert-base-NER"
    """The sub-model that finds names: a hub repository or a folder, like the next three."""
    sentiment: Text = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    """The one that judges tone."""
    entailment: Text = "cross-encoder/nli-MiniLM2-L6-H768"
    """The one that judges whether one text follows from another."""
    reranker: Text = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """The one that scores passages against a query."""
    whisper: Text = "openai/whisper-base"
    """The one that writes down speech. `openai/whisper-small` is better outside English, and three times as slow."""
