"""Logging: one plain line on standard error, and the tracebacks in a file."""

import logging
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path

LOG_NAME = "coterie.log"
_OURS = ("bot", "commands", "config", "engine")


class _Plain(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        pointer = f" See {LOG_NAME} in the home." if record.exc_info else ""
        print(f"{record.getMessage()}{pointer}", file=sys.stderr, flush=True)


def start_logging(home: Path, *, verbose: bool) -> None:
    path = home / LOG_NAME
    path.touch(mode=0o600)
    file = RotatingFileHandler(path, maxBytes=5_000_000, backupCount=1, encoding="utf-8", errors="replace")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.raiseExceptions = False  # a full disk must not print a traceback for every line
    logging.basicConfig(level=logging.WARNING, handlers=[file], force=True)
    logging.captureWarnings(True)
    # nio's warnings quote the events that it dislikes, message text and all.
    logging.getLogger("nio").setLevel(logging.CRITICAL)
    logging.getLogger("discord.http").setLevel(logging.ERROR)  # its rate-limit warnings hold addresses with tokens
    screen = _Plain(logging.INFO if verbose else logging.WARNING)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.DEBUG)
        logging.getLogger(name).handlers = [screen]
