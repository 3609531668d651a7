"""The transformers runtime. It runs step by step, because `generate` can neither cache a prompt nor stop in one."""

import copy
import threading
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from llguidance.hf import from_tokenizer
from numpy.typing import NDArray

from config.errors import CoterieError
from config.models import ModelSettings
from engine.models.local.plan import Plan, default_threads, digest
from engine.models.local.runtime import Adapter
from engine.models.local.vocabulary import Vocabulary
from engine.models.torch import caches
from engine.models.torch.loading import placement

_TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>")


class _Cancelled(Exception):
    pass


class TorchVocabulary(Vocabulary):
    """The `Vocabulary` of a model loaded by transformers."""

    def __init__(self, tokenizer: Any, model: Any) -> None:
        self._tokenizer = tokenizer
        self.size = model.config.get_text_config().vocab_size
        self.bos_text, self.eos_text = tokenizer.bos_token or "", tokenizer.eos_token or ""
        self._added = {token: added.content for token, added in tokenizer.added_tokens_decoder.items()}
        listed = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])}
        self._ends |= {token for token, text in self._added.items() if text in _TURN_ENDS}
        # A chat template writes its own first token, if the model wants one.
        adds_bos = not tokenizer.chat_template and tokenizer.encode("a")[:1] == [tokenizer.bos_token_id]
        super().__init__(
            {text: token for token, text in self._added.items()}, tokenizer.bos_token_id if adds_bos else None
        )

    def _tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False))

    def piece(self, token: int) -> bytes:
        return self._added[token].encode() if token in self._added else bytes(self.for_grammars.decode_bytes([token]))

    def ends_turn(self, token: int) -> bool:
        return token in self._ends

    @cached_property
    def for_grammars(self) -> Any:
        return from_tokenizer(self._tokenizer, n_vocab=max(self.size, len(self._tokenizer)))


def load(plan: Plan, settings: ModelSettings) -> "TorchRuntime":
    """Load the model, on the GPU if there is one and the settings allow it."""
    torch.set_num_threads(settings.threads or default_threads())
    with suppress(torch.OutOfMemoryError):
        return TorchRuntime(plan.path, *placement(gpu=settings.gpu_layers != 0))
    raise CoterieError("The model does not fit on the GPU. Set gpu_layers = 0, or run it with llama.cpp.")


class TorchRuntime:
    """A `Runtime` on transformers."""

    def __init__(self, folder: str, device: str, dtype: Any) -> None:
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, device_map=device, use_safetensors=True, trust_remote_code=False
        ).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self.vocabulary = TorchVocabulary(tokenizer, self._model)
        self.version = f"transformers {transformers.__version__}, {dtype}"
        self._adapters: set[str] = set()
        self._cache: Any = None
        self._logits: Any = None
        self._cancelled: threading.Event | None = None
        self.is_recurrent = caches.is_recurrent(self._model)
        self._steps_singly = self.is_recurrent and caches.ignores_state_in_batches(self._model)
        for module in self._model.modules():
            for layer in module if isinstance(module, torch.nn.ModuleList) else ():
                layer.register_forward_pre_hook(self._stop_if_cancelled)

    def _stop_if_cancelled(self, layer: Any, arguments: Any) -> None:
        if self._cancelled and self._cancelled.is_set():
            raise _Cancelled

    def finish_loading(self, cancelled: threading.Event | None = None) -> None:
        """Do nothing, since all is loaded at the start."""

    def set_adapter(self, adapter: Adapter | None) -> None:
        if adapter is None:
            if self._adapters:
                self._model.disable_adapters()
            return
        from peft.tuners.lora import LoraLayer

        if (name := f"lora{digest(adapter.path)}") not in self._adapters:
            self._model.load_adapter(adapter.path, adapter_name=name)
            self._model.eval()  # or its dropout would stay on
            self._adapters.add(name)
        self._model.enable_adapters()
        self._model.set_adapter(name)
        for module in self._model.modules():
            if isinstance(module, LoraLayer):
                module.set_scale(name, adapter.scale)

    def read(self, tokens: list[int], cancelled: threading.Event | None = None) -> bool:
        return self._forward(tokens, cancelled)

    def _forward(self, tokens: list[int], cancelled: threading.Event | None = None, outputs: int = 1) -> bool:
        self._cancelled = cancelled
        one_by_one = self._steps_singly and self._cache is not None
        if self._cache is None and not self.is_recurrent:
            self._cache = transformers.DynamicCache()  # it keeps what has left a sliding window, so it can be cut
        try:
            for batch in [[token] for token in tokens] if one_by_one else [tokens]:
                self._cache, self._logits = caches.forward(self._model, batch, self._cache, outputs)
        except _Cancelled:
            return False
        except torch.OutOfMemoryError:
            raise CoterieError("The GPU ran out of memory. Lower context_tokens or cache_tokens.") from None
        return True

    def write(self, *tokens: int, guesses: int = 0) -> None:
        self._forward(list(tokens), outputs=1 + guesses)

    def unwrite(self, count: int) -> None:
        self.keep(self._cache.get_seq_length() - count)

    def logits(self, back: int = 0) -> NDArray[np.float32]:
        return np.asarray(self._logits[-1 - back].numpy())

    def keep(self, length: int) -> int:
        layers = getattr(self._cache, "layers", [])
        if not length or not layers or self.is_recurrent:
            self._cache = None
            return 0
        for layer in layers:  # one by one: a cancelled prefill has reached only the first few
            layer.crop(length - layer.get_seq_length())
        return length

    def checkpoint(self) -> Any:
        return caches.without_positions(self._cache)

    def rewind(self, checkpoint: Any, length: int) -> int:
        self._cache = caches.with_positions(checkpoint, self._cache, length)
        return length

    def save(self) -> Any:
        return copy.deepcopy(self._cache)

    def restore(self, state: Any, length: int) -> bool:
        self._cache = copy.deepcopy(state)
        return True

    def to_bytes(self, state: Any) -> bytes | None:
        return None if self.is_recurrent else caches.to_bytes(state)  # each recurrent model has a class of its own

    def from_bytes(self, data: bytes) -> Any:
        return caches.from_bytes(data, self._model.device)
