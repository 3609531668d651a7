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


def redact_secrets(secrets: Iterable[str]) -> None:
    """Have these secrets replaced by asterisks in everything that is logged from now on."""
    _secrets.update(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)


def _without_secrets(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "***")
    return text


class _RedactingFormatter(logging.Formatter):
    """A formatter that leaves out secrets and the text of exceptions, which could quote a message."""

    def formatException(self, ei: Any) -> str:
        """Return the traceback without the exception's own text."""
        return trace(ei[1]) if ei[1] else ""

    def format(self, record: logging.LogRecord) -> str:
        """Return the record's line with its secrets replaced."""
        record.exc_text = None
        if record.name == "asyncio":  # it quotes a failed task's exception
            record.msg, record.args = record.getMessage().partition("\n")[0], ()
        return _without_secrets(super().format(record))


class _ConsoleHandler(logging.Handler):
    """A handler that prints one line on standard error, without a traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the record's message, and point to the log file if it has a traceback."""
        pointer = f" See {LOG_NAME} in the home." if record.exc_info else ""
        print(_without_secrets(record.getMessage()) + pointer, file=sys.stderr, flush=True)


def start_logging(home: Path, *, verbose: bool) -> None:
    """Send the log to the home's log file, and warnings, or if `verbose` also notices, to standard error."""
    path = home / LOG_NAME
    path.touch(mode=0o600)
    file = RotatingFileHandler(path, maxBytes=5_000_000, backupCount=1, encoding="utf-8", errors="replace")
    file.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.raiseExceptions = False  # a full disk must not print a traceback for every line
    logging.basicConfig(level=logging.WARNING, handlers=[file], force=True)
    logging.captureWarnings(True)
    # Their warnings quote what they dislike, message text and all.
    for name in ("nio", "mcp"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    logging.getLogger("discord.http").setLevel(logging.ERROR)  # its rate-limit warnings hold addresses with tokens
    screen = _ConsoleHandler(logging.INFO if verbose else logging.WARNING)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.DEBUG)
        logging.getLogger(name).handlers = [screen]
