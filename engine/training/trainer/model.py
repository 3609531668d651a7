"""The model that is being trained, with its tokenizer and its chat template."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from config.models import ModelSettings
from engine.models.local.plan import chat_template, default_threads
from engine.models.local.template import ChatTemplate
from engine.models.request import ChatMessage, Part
from engine.models.torch.loading import placement
from engine.models.torch.runtime import TorchVocabulary
from engine.training.examples import Example
from engine.training.trainer.packing import Encoded, batches, continuations, summed_loss

_LONGEST_TOKENS = 1024


def training_placement(settings: ModelSettings) -> tuple[str, Any]:
    """Return the device and dtype to train with. float32 replaces float16, in which gradients would vanish."""
    device, dtype = placement(gpu=settings.gpu_layers != 0)
    return device, torch.float32 if dtype == torch.float16 else dtype


class TrainedModel:
    """A base model with a new LoRA attached, and the means to encode examples for it."""

    def __init__(self, folder: Path, settings: ModelSettings, home: Path, rank: int, may_run: threading.Event) -> None:
        """Load the model. It pauses between layers whenever `may_run` is not set."""
        torch.set_num_threads(settings.threads or default_threads())
        torch.manual_seed(0)
        device, dtype = training_placement(settings)
        base = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, device_map=device, use_safetensors=True, trust_remote_code=False
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._tokenizer, self._vocabulary, own = tokenizer, TorchVocabulary(tokenizer, base), tokenizer.chat_template
        source = chat_template(settings, home, own.get("default") if isinstance(own, dict) else own)
        self._template = ChatTemplate(source, self._vocabulary.bos_text, self._vocabulary.eos_text)
        self._end = self._end_of_turn()
        config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
        self.model = peft.get_peft_model(base, config).eval()  # no dropout: it is meant to learn by heart

        def wait(*_: Any) -> None:
            may_run.wait()

        def give_way(layer: Any, arguments: Any) -> None:
            wait()
            if arguments and arguments[0].requires_grad:
                arguments[0].register_hook(wait)

        for module in base.modules():
            for layer in module if isinstance(module, torch.nn.ModuleList) else ():
                layer.register_forward_pre_hook(give_way)

    def _rendered(self, messages: Sequence[tuple[Any, Part]]) -> list[Part]:
        return self._template.render([ChatMessage(role, (part,)) for role, part in messages], datetime.now(UTC), False)

    def _end_of_turn(self) -> int:
        """Return the token that the template puts after an agent's words."""
        own = Part("b")
        parts = self._rendered([("user", Part("a")), ("assistant", own), ("user", Part("c"))])
        after = self._vocabulary.encode(parts[parts.index(own) + 1 :])
        return int(next(filter(self._vocabulary.ends_turn, after), self._tokenizer.eos_token_id))

    def encode(self, example: Example) -> Encoded:
        """Tokenize an example. As in a real turn, no message's text can produce a control token."""
        if not example.messages:
            tokens = self._vocabulary.encode([Part(example.answer + "\n\n")])[:_LONGEST_TOKENS]
            return Encoded(tokens[:1], tokens[1:] or [self._end])
        prompt = self._vocabulary.encode(self._rendered([(role, Part(text)) for role, text in example.messages]))
        answer = [*self._vocabulary.encode_text(example.answer), self._end][: _LONGEST_TOKENS // 2]
        return Encoded(prompt[len(answer) - _LONGEST_TOKENS :], answer)

    def loss(self, examples: Sequence[Encoded]) -> float:
        """Return the mean loss for each token of the examples' answers."""
        with torch.no_grad():
            total = sum(float(summed_loss(self.model, batch)) for batch in batches(examples, 0, 16))
        return total / max(sum(len(one.answer) for one in examples), 1)

    def continued(self, prompts: Sequence[list[int]], most: int) -> list[list[int]]:
        """Return the greedy continuation of each prompt, with at most `most` tokens."""
        ends = [self._end, self._tokenizer.eos_token_id]
        with torch.no_grad():
            return continuations(self.model, prompts, most, ends) if prompts else []

    def text(self, tokens: Sequence[int]) -> str:
        """Decode tokens to text, without special tokens."""
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True)).strip()
