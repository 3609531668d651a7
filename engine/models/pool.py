"""The configured models, each made when it is first needed."""

from collections.abc import Callable, Mapping
from pathlib import Path

from config.schema import ModelSettings
from engine.models.request import Model
from engine.work.gate import Gate

_SERVER_PLACES = 8

MakeModel = Callable[[str, ModelSettings, Path], Model]


def make_model(key: str, settings: ModelSettings, home: Path) -> Model:
    # Imported here: the openai package alone takes most of a second, and `recall` needs neither.
    if settings.backend == "openai":
        from engine.models.remote import RemoteModel

        return RemoteModel(key, settings, home)
    from engine.models.llama.backend import LlamaModel

    return LlamaModel(key, settings, home)


class Pool:
    def __init__(self, settings: Mapping[str, ModelSettings], home: Path, make: MakeModel = make_model) -> None:
        self.settings = settings
        self._home = home
        self._make = make
        self._models: dict[str, Model] = {}
        self._gates = {
            key: Gate(1 if model.backend == "llama.cpp" else _SERVER_PLACES) for key, model in settings.items()
        }

    def gate(self, key: str) -> Gate:
        """Enter it before building a prompt for this model, so that the prompt is not stale by its turn."""
        return self._gates[key]

    def get(self, key: str) -> Model:
        if key not in self._models:
            self._models[key] = self._make(key, self.settings[key], self._home)
        return self._models[key]

    async def aclose(self) -> None:
        for model in self._models.values():
            await model.aclose()
