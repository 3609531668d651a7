"""Where Coterie keeps things."""

import os
from pathlib import Path

import platformdirs

CONFIG_NAME = "coterie.toml"


def default_home() -> Path:
    return platformdirs.user_data_path("coterie", appauthor=False)


def model_cache() -> Path:
    """Outside the home, so that several homes share one copy of a model and backups stay small."""
    cache = os.environ.get("COTERIE_CACHE") or platformdirs.user_cache_path("coterie", appauthor=False)
    return Path(cache).expanduser().resolve() / "models"
