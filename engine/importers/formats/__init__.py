"""The export formats. Each file here has one `FORMAT`, which is found automatically."""

import pkgutil
from functools import cache
from importlib import import_module

from engine.importers.records import Format


@cache
def declared_formats() -> dict[str, Format]:
    """Return the formats by key."""
    found = [import_module(f"{__name__}.{file.name}").FORMAT for file in pkgutil.iter_modules(__path__)]
    return {one.key: one for one in found}
