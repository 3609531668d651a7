"""`coterie chat` at a keyboard. The reply being written is drawn above the input line, so one can type meanwhile."""

import asyncio
import shutil
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing

from prompt_toolkit import PromptSession, print_formatted_text
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import FormattedText, StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.utils import get_cwidth

from bot.requests import Ask, Event, Result, Say, Sit, Typing
from bot.terminal.gateway import Seat, Shown
from bot.terminal.streams import printable
from engine.work.tasks import running

_COLOURS = ("ansicyan", "ansigreen", "ansimagenta", "ansiyellow", "ansiblue", "ansired")
_QUIET = "ansibrightblack"
_TYPING_SECONDS = 3


class _Words(Completer):
    """Completes the word before the cursor from a fixed list."""

    def __init__(self, words: list[str]) -> None:
        self._words = words

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.get_word_before_cursor(WORD=True)
        for word in self._words:
            if typed and word.casefold().startswith(typed.casefold()):
                yield Completion(word, -len(typed))


class _Screen:
    """The input line, with the current draft above it and finished posts above that."""

    def __init__(self, seat: Seat, cast: list[str], words: list[str]) -> None:
        self._seat = seat
        self._cast = cast
        self.draft: Shown | None = None
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self.session: PromptSession[str] = PromptSession(
            self._prompt,
            completer=_Words(words),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=keys,
            erase_when_done=True,  # or the half-written reply above the input would stay in the scrollback
        )
        self._typed = asyncio.Event()
        self.session.default_buffer.on_text_changed += lambda buffer: self._typed.set()

    async def report_typing(self, ask: Ask) -> None:
        """Tell the engine every few seconds while the person is typing."""
        while await self._typed.wait():
            await _drain(ask(Typing(self._seat)))
            await asyncio.sleep(_TYPING_SECONDS)
            self._typed.clear()

    def _name(self, speaker: str | None) -> tuple[str, str]:
        if speaker is None:
            return _QUIET, "Coterie: "
        number = self._cast.index(speaker) if speaker in self._cast else zlib.crc32(speaker.encode())
        return f"bold {_COLOURS[number % len(_COLOURS)]}", f"{printable(speaker)}: "

    def _prompt(self) -> StyleAndTextTuples:
        own: StyleAndTextTuples = [("bold", f"{self._seat.name}: ")]
        if not self.draft:
            return own
        columns, rows = shutil.get_terminal_size()
        # Wrapped here, since prompt_toolkit wraps only a prompt's last line.
        lines = list(_wrapped(f"{self.draft.speaker or 'Coterie'}: {printable(self.draft.text) or '…'}", columns - 1))
        name = self._name(self.draft.speaker)
        if len(lines) > rows - 3:
            return [name, ("", "…\n" + "\n".join(lines[4 - rows :]) + "\n"), *own]
        return [name, ("", "\n".join(lines)[len(name[1]) :] + "\n"), *own]

    async def print(self, *fragments: tuple[str, str]) -> None:
        """Print styled text above the input line."""
        await run_in_terminal(lambda: print_formatted_text(FormattedText(fragments)))

    async def follow(self, events: AsyncIterator[Event]) -> None:
        """Display posts, edits and drafts as they arrive."""
        async for event in events:
            if not isinstance(event, Shown):
                continue
            if event.kind in ("post", "edit"):
                if self.draft and self.draft.speaker is None:  # this post replaces a progress message
                    self.draft = None
                note = " (edited)" if event.kind == "edit" else ""
                name, text = self._name(event.speaker), printable(event.text)
                if "```" not in text:  # code is left for the terminal to wrap, so that it can be copied
                    rows = _wrapped(name[1] + text, shutil.get_terminal_size().columns - 1)
                    text = "\n".join(rows)[len(name[1]) :]
                await self.print(name, ("", text), (_QUIET, note))
            else:
                self.draft = None if event.kind == "idle" else event
                self.session.app.invalidate()


def _wrapped(text: str, columns: int) -> Iterator[str]:
    """Yield rows that are broken between words. Width is measured in cells, of which a Chinese character takes two."""
    for line in text.expandtabs(4).split("\n"):
        row = ""
        for char in line:
            if get_cwidth(row + char) > columns:
                head, space, tail = (row + char).rpartition(" ")
                done, row = (head, tail) if space and head.strip() else (row, char)
                yield done
            else:
                row += char
        yield row


async def _drain(events: AsyncIterator[Event]) -> None:
    async for _ in events:
        pass


async def chat_on_screen(ask: Ask, seat: Seat) -> None:
    """Run an interactive chat until the person leaves. Ctrl-C stops a reply that is being written."""
    async with aclosing(ask(Sit(seat))) as events:
        welcome = await anext(events)
        assert isinstance(welcome, Result)
        screen = _Screen(seat, welcome.data["cast"], welcome.data["words"])
        await screen.print((_QUIET, f"{seat.place.name} with {welcome.text}. Use @Name or /help. Ctrl-D leaves."))
        async with running(screen.follow(events)), running(screen.report_typing(ask)):
            while True:
                try:
                    line = await screen.session.prompt_async(handle_sigint=False)
                except EOFError:
                    return
                except KeyboardInterrupt:
                    if not screen.draft and not screen.session.default_buffer.text:
                        return
                    line = "/stop" if screen.draft else ""
                if line.strip():
                    await screen.print(("bold", f"{seat.name}: "), ("", printable(line)))
                    await _drain(ask(Say(seat, line, wait=False)))
