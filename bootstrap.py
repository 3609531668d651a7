#!/usr/bin/env python3
"""Set Coterie up from this checkout, then run it or its checks.

    python3 bootstrap.py chat      any coterie command works here: run, import, recall, ...
    python3 bootstrap.py test      ruff, mypy, the import check and pytest, without the extended tests
    python3 bootstrap.py test ARG  pytest alone, with these arguments

It needs Python 3.11 or newer, and a C++ compiler where no prebuilt llama.cpp suits. Environments are kept in the cache
folder (COTERIE_CACHE, by default ~/.cache/coterie), never in the checkout. COTERIE_EXTRAS=torch adds the
transformers back end, the sub-models and training; ocr adds scans and audio recordings: COTERIE_EXTRAS=ocr,audio.
docs/install.md has the rest.
"""

from __future__ import annotations

import os
import platform
import subprocess
import sys


def main(arguments: list[str]) -> int:
    """Set up, and then run the checks or the coterie command."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit(f"[setup] Coterie needs Python 3.11 or newer; this is {platform.python_version()}.")
    if not arguments:
        sys.exit(__doc__)
    sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))  # which `python -I` and `-P` leave out
    from bot.cli.install.checks import check
    from bot.cli.install.environment import set_up
    from bot.cli.install.needs import Needs, needs_of
    from bot.cli.install.places import WINDOWS, bytecode_variables, program

    if arguments[0] == "test":
        return check(set_up("test", Needs(extras=("torch", "ocr", "audio", "test"))), arguments[1:])
    command = [program(set_up("chat", needs_of(arguments)), "coterie"), *arguments]
    os.environ.update(bytecode_variables())
    if not WINDOWS:
        os.execv(command[0], command)
    return subprocess.call(command)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("[setup] Stopped. Run this again to go on.")
