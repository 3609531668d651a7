"""The settings of models, their LoRAs and the pool."""

import ipaddress
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr

from config.fields import Json, Table, Text, Url, Variable


class Sampling(Table):
    """The sampling settings that both models and agents can have."""

    temperature: float | None = Field(default=None, ge=0, le=2)
    """How random replies are. 0 always takes the likeliest token. Unset: 0.6 locally, or else the server's default."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """Sample only from the likeliest tokens that add up to this probability. Unset: 0.95 locally."""
    top_k: int | None = Field(default=None, ge=1, le=1000)
    """Sample only from this many of the likeliest tokens. Unset: 40 locally."""
    min_p: float | None = Field(default=None, ge=0, le=1)
    """Skip tokens whose probability is below this share of the likeliest token's. Unset: 0 locally."""
    repeat_penalty: float | None = Field(default=None, ge=1, le=2)
    """How strongly repeated tokens are discouraged. 1 means not at all. Unset: 1.05 locally."""

    def chosen(self) -> dict[str, float]:
        """Return the sampling settings that are set."""
        return self.model_dump(include=set(Sampling.model_fields), exclude_none=True)


STEADY = Sampling(temperature=0)
"""For a task that has one right answer."""


class ModelSettings(Sampling):
    """A language model, shared by all agents that name it. "Local" means the llama.cpp and transformers back ends."""

    backend: Literal["llama.cpp", "transformers", "openai"]
    """`llama.cpp` and `transformers` run the model on this machine. `openai` calls any OpenAI-compatible server."""
    model: Text
    """Local: a hub repository, a folder or (llama.cpp) a GGUF file. openai: the server's name for the model."""
    trainable: Text | None = None
    """A hub repository or folder with the same model as safetensors, for training. Unset: a local `model` itself."""
    context_tokens: int = Field(default=4096, ge=512)
    """The most tokens for prompt and reply together. Unset, it [follows the model](models.md#budgets) from here up."""
    reply_tokens: int = Field(default=400, ge=8)
    """The maximum length of a reply, which is marked if it is cut off. Unset, it grows to a quarter of the window."""
    reasoning_tokens: int = Field(default=16_384, ge=8)
    """The limit on reasoning for one answer, on top of `reply_tokens`. Locally, at most a quarter of the window."""
    transcript_tokens: int | None = Field(default=None, ge=64)
    """How many tokens of recent messages a prompt may hold. Unset: it [follows the model](models.md#budgets)."""
    reasoning: bool = False
    """Whether the model may reason before it answers. This applies locally and on Ollama, llama-server and vLLM."""
    chat_template: Text | None = None
    """Local: a Jinja file, or `"chatml"`, to use in place of the model's own template."""
    cache_tokens: int = Field(default=12_000, ge=0)
    """Local: the size of the prompt cache. Coterie uses less if the memory budget is too small for it."""
    speculate: bool = True
    """Local: whether to process [several tokens at once](speed.md#speculation) where they can be foreseen."""
    draft_model: Text | None = None
    """Local: a much smaller model with the same tokenizer, named like `model`, that guesses the next tokens."""
    threads: int | None = Field(default=None, ge=1)
    """Local: the number of processor threads. Unset: the number of physical cores that Coterie may use."""
    gpu_layers: int | None = Field(default=None, ge=0)
    """llama.cpp: how many layers to put on the GPU. Unset: as many as fit. 0 keeps transformers off the GPU too."""
    quantization: Literal["Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "F16"] | None = None
    """llama.cpp: the quantisation to download or convert to. Unset: Q4_K_M, or Q8_0 below a billion parameters."""
    file: Text | None = None
    """llama.cpp: the GGUF file to take from a hub repository that has several."""
    base_url: Annotated[list[Url], BeforeValidator(lambda urls: [urls] if isinstance(urls, str) else urls)] = []
    """openai: the server's address, usually ending in `/v1`, or a list of servers that have the same model."""
    concurrency: int | None = Field(default=None, ge=1)
    """openai: how many requests one server gets at once. Models on one server share the lowest limit. Unset: 4."""
    api_key: SecretStr | None = None
    """openai: the API key, if the server requires one."""
    api_key_env: Variable | None = None
    """openai: an environment variable that holds the key."""
    tokenizer: Text | None = None
    """openai: a hub repository or `tokenizer.json` to count tokens with. See [Models](models.md)."""
    length_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    """openai: the request field that limits a reply's length. Unset: whichever the server accepts."""
    extra_body: dict[str, Json] = {}
    """openai: extra fields to send with each request, as in `{ reasoning_effort = "none" }`."""
    vision: bool = False
    """openai: whether the model accepts images. If so, it is shown the pictures that are sent to its agents."""
    native_tools: bool = True
    """openai: whether to use the server's tool calls, until it refuses them. If off, Coterie asks for JSON instead."""
    timeout_seconds: float = Field(default=300, gt=0)
    """openai: the maximum time that one reply may take."""
    outage_seconds: float = Field(default=180, ge=0)
    """openai: how long a message waits for a server that is restarting or over its rate limit. 0 means no wait."""
    paid: bool | None = None
    """Whether the daily token caps apply. Unset: yes for a server outside this machine and its network."""
    input_price: float | None = Field(default=None, ge=0)
    """What a million prompt tokens cost, in your currency. With `output_price`, `/usage` shows a reply's cost."""
    output_price: float | None = Field(default=None, ge=0)
    """What a million written tokens cost."""
    strength: Literal["small", "capable"] | None = None
    """A `capable` model sees all its tools, and reflects on a conversation at once. Unset: `small` unless `paid`."""

    @property
    def is_small(self) -> bool:
        return self.strength == "small" if self.strength else not self.is_paid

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
    """The model that turns text into vectors. If you change it, Coterie embeds all memories again in the background."""

    backend: Literal["default", "multilingual", "sentence-transformers", "openai"] = "default"
    """`default` is for English, and `multilingual` for any language. `sentence-transformers` needs the torch extra."""
    model: Text | None = None
    """A hub repository or a folder. multilingual: only to use a copy of its model. openai: the server's name for it."""
    base_url: Url | None = None
    """openai: the server's address, usually ending in `/v1`."""
    api_key: SecretStr | None = None
    """openai: the API key, if the server requires one."""
    api_key_env: Variable | None = None
    """openai: an environment variable that holds the key."""
    query_prefix: str = ""
    """The text that the model expects before a query, such as `"query:"` for E5 or `"search_query:"` for Nomic."""
    passage_prefix: str = ""
    """The text that the model expects before stored text, such as `"search_document:"` for Nomic."""
    paid: bool | None = None
    """Whether `limits.daily_tokens` applies. Unset: yes for a server outside this machine and its network."""

    @property
    def is_paid(self) -> bool:
        return _is_outside(self.base_url or "") if self.paid is None else self.paid


class LoraSettings(Table):
    """A LoRA adapter that agents on its base model can use."""

    model: Text
    """The base model that the LoRA was trained on, as a key under `[models]`."""
    source: Text
    """Local: a PEFT folder, a hub repository or (llama.cpp) a GGUF file. On a server: the LoRA's name there."""
    scale: float = Field(default=1, gt=0, le=4)
    """How strongly the LoRA is applied. vLLM does not support this setting."""
    check_base: bool = True
    """Whether to refuse a LoRA that names another base model. Turn this off for a renamed copy of the same model."""


class TrainedLora(LoraSettings):
    """A LoRA that Coterie has trained. On Ollama, its source is the name of a derived model."""

    memory_id: int = Field(exclude=True)


class PoolSettings(Table):
    """How models share this machine. See [The model pool](pool.md)."""

    memory_gb: float | None = Field(default=None, gt=0)
    """How much memory all loaded models may take together, in RAM and on the GPU. Unset: 80% of the RAM."""
    idle_minutes: float = Field(default=60, ge=0)
    """Coterie unloads a model that has not been used for this long. 0 means never."""
    read_ahead: bool = True
    """Whether to prefill prompts while nobody is waiting. Turning it off saves power, but delays replies."""
    disk_cache_gb: float = Field(default=4, ge=0)
    """How much of the disk local models' [cached prompts](speed.md#the-cache-on-disk) may take. 0 keeps them off it."""
    ner: Text = "dslim/bert-base-NER"
    """The sub-model that finds names. This and the next three are each a hub repository or a folder."""
    sentiment: Text = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    """The sub-model that judges tone."""
    entailment: Text = "cross-encoder/nli-MiniLM2-L6-H768"
    """The sub-model that judges whether one text follows from another."""
    reranker: Text = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """The sub-model that scores retrieval results against a query."""
    whisper: Text = "openai/whisper-base"
    """The model that transcribes speech. `openai/whisper-small` is better outside English, but three times as slow."""
