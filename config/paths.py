"""Where Coterie keeps things."""

import os
from pathlib import Path

import platformdirs

CONFIG_NAME = "coterie.toml"


def default_home() -> Path:
    """Return the default home, which is in the user's data folder."""
    return platformdirs.user_data_path("coterie", appauthor=False)


def model_cache() -> Path:
    """Return the models' folder. It is outside the home, so that homes share models and backups stay small."""
    cache = os.environ.get("COTERIE_CACHE") or platformdirs.user_cache_path("coterie", appauthor=False)
    return Path(cache).expanduser().resolve() / "models"


def repository_folder(repository: str) -> Path:
    """Return the folder in the model cache that holds a hub repository's files."""
    return model_cache() / repository.replace("/", "--")
