"""Logging: one plain line on standard error, and the tracebacks in a file."""

import logging
import sys
from collections.abc import Iterable
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from config.errors import trace

LOG_NAME = "coterie.log"
_OURS = ("bot", "commands", "config", "engine")
_SHORTEST_SECRET = 6
_secrets: set[str] = set()


def keep_out(secrets: Iterable[str]) -> None:
    _secrets.update(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)


def _without_secrets(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "***")
    return text


class _Discreet(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return trace(ei[1]) if ei[1] else ""

    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None
        if record.name == "asyncio":  # it quotes a failed task's exception
            record.msg, record.args = record.getMessage().partition("\n")[0], ()
        return _without_secrets(super().format(record))


class _Plain(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        pointer = f" See {LOG_NAME} in the home." if record.exc_info else ""
        print(_without_secrets(record.getMessage()) + pointer, file=sys.stderr, flush=True)


def start_logging(home: Path, *, verbose: bool) -> None:
    path = home / LOG_NAME
    path.touch(mode=0o600)
    file = RotatingFileHandler(path, maxBytes=5_000_000, backupCount=1, encoding="utf-8", errors="replace")
    file.setFormatter(_Discreet("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.raiseExceptions = False  # a full disk must not print a traceback for every line
    logging.basicConfig(level=logging.WARNING, handlers=[file], force=True)
    logging.captureWarnings(True)
    # Their warnings quote what they dislike, message text and all.
    for name in ("nio", "mcp"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    logging.getLogger("discord.http").setLevel(logging.ERROR)  # its rate-limit warnings hold addresses with tokens
    screen = _Plain(logging.INFO if verbose else logging.WARNING)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.DEBUG)
        logging.getLogger(name).handlers = [screen]
