"""Check before training that the model can load the result, by giving it an adapter that is all zeros."""

import asyncio
import tempfile
from pathlib import Path

from config.errors import CoterieError
from config.models import LoraSettings
from engine.models.pool import Pool
from engine.training import ollama
from engine.work.progress import ignore_progress

_SERVED_AS = "coterie-trial:latest"


async def try_blank(pool: Pool, key: str, adapter: bytes) -> None:
    """Raise `CoterieError`, with the cause and the fix, if the model of that key refuses this GGUF adapter."""
    settings = pool.settings[key]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.gguf")
        await asyncio.to_thread(path.write_bytes, adapter)
        # First without it, so that the model's own faults are told as such.
        model = pool.routes[key][0].model
        await (model.prepare(ignore_progress) if settings.is_local else ollama.require_running(settings))
        try:
            if settings.is_local:
                await model.prepare(ignore_progress, LoraSettings(model=key, source=str(path), check_base=False))
            else:
                await ollama.register(settings, _SERVED_AS, path)
        except ollama.Unreached:
            raise
        except CoterieError as error:
            advice = f"Check that models.{key}.trainable is the same model as models.{key}.model."
            if not settings.is_local:
                advice += f" If it is, Ollama takes no LoRA for this one. {ollama.local_advice(key)}"
            raise CoterieError(
                f"A trained LoRA could not be worn, since a blank one cannot. {error} {advice}"
            ) from None
        finally:
            if not settings.is_local:
                await ollama.unregister(settings, _SERVED_AS)
