"""How a command is declared. Its parsing, usage, help and reference entry all follow from that."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Literal

from config.errors import CoterieError
from engine.chat.gateway import File, Gateway, Incoming, Refused, Unreachable
from engine.chat.people import Person
from engine.chat.rights import Rank, Rights
from engine.chat.threads import Place, Thread
from engine.memory.visibility import Viewer
from engine.services.base import Engine, viewer_zone


@dataclass(frozen=True)
class Context:
    """One use of a command: who sent it, where, and the engine that it acts on."""

    engine: Engine
    gateway: Gateway
    incoming: Incoming
    thread: Thread
    person: Person
    rights: Rights
    commands: Sequence["Command"]
    personal_reads: list[Viewer] = field(default_factory=list)
    """Each `personal_viewer` that has been taken. If there is one, the answer is kept out of a shared place."""

    @property
    def prefix(self) -> str:
        """Return the character that starts a command on this platform."""
        return self.gateway.command_prefix

    @property
    def is_private(self) -> bool:
        """Return True if nobody else sees the command or its answer."""
        return self.incoming.unseen or self.thread.place.private

    @property
    def viewer(self) -> Viewer:
        """Return the person as services take them."""
        return Viewer(
            person=self.person, rights=self.rights, is_private=self.is_private, thread=self.thread, gateway=self.gateway
        )

    @property
    def personal_viewer(self) -> Viewer:
        """Return the person as if they were alone. The answer then goes to their DM, if others would see it here."""
        self.personal_reads.append(replace(self.viewer, is_private=True))
        return self.personal_reads[-1]

    def path(self, typed: str) -> str:
        """Resolve a path from the person's working folder, which need not be the one that Coterie was started in."""
        return os.path.join(self.incoming.folder, os.path.expanduser(typed))

    async def zone(self) -> tzinfo:
        """Return the time zone in which to show the person a date."""
        return await viewer_zone(self.engine, self.viewer)

    async def dm(self, refusal: str) -> Place:
        """Return the person's DM. If none can be opened, raise a `CoterieError` with the text `refusal`."""
        try:
            return await self.gateway.private_place(self.thread.place, self.incoming.author)
        except (Refused, Unreachable):
            raise CoterieError(refusal) from None


@dataclass(frozen=True)
class Reply:
    """An answer that is simply shown, with a file if it has one."""

    text: str = ""
    """Empty where the effect speaks for itself."""
    file: File | None = None


@dataclass(frozen=True)
class Confirmation:
    """An answer that asks the person before anything is done."""

    question: str
    proceed: Callable[[Context], Awaitable[Reply]]
    """Runs on `yes`, with the person's rights as they are by then."""
    undo: Callable[[], Awaitable[None]] | None = None
    """Takes back what had to be done in order to ask."""

    @property
    def text(self) -> str:
        """Return the question as it is shown where there are no buttons."""
        return f"{self.question} Answer yes to go ahead."


@dataclass(frozen=True)
class Form:
    """An answer that shows fields for the person to change."""

    title: str
    fields: Mapping[str, str]
    long: tuple[str, ...]
    """The fields that take more than a line."""
    command: str
    """It sets one field, given `values` and the options `field` and `value`."""
    values: Mapping[str, str]
    prefix: str

    @property
    def text(self) -> str:
        """Return the fields as they are shown where there are no forms."""
        rows = [f"- {name}: {value or '(none)'}" for name, value in self.fields.items()]
        typed = " ".join([self.prefix + self.command, *self.values.values()])
        return "\n".join([self.title, *rows, "", f"Change one with {typed} FIELD VALUE."])


Answer = Reply | Confirmation | Form


@dataclass(frozen=True)
class Option:
    """One argument of a command. The handler gets its value under its name."""

    name: str
    kind: Literal["agent", "channels", "path", "word", "text"]
    """A word may be quoted. A path is a word that only the terminal takes. Text is all the rest, as typed."""
    required: bool = True
    choices: tuple[str, ...] = ()
    max_length: int = 2000
    marker: str = ""
    """In a typed command, it is only taken if it starts with this. That lets it come before free text."""

    @property
    def usage(self) -> str:
        """Return the option as a usage line shows it."""
        shown = "#CHANNEL…" if self.kind == "channels" else "|".join(self.choices) or self.name.upper()
        return shown if self.required else f"[{self.marker}{shown}]"


AGENT = Option("agent", "agent")
ANY_AGENT = Option("agent", "agent", required=False, marker="@")


@dataclass(frozen=True)
class Command:
    """A declared command. Make one with the `command` decorator."""

    name: str
    """One word, or a group and a word."""
    options: tuple[Option, ...]
    help: str
    handler: Callable[..., Awaitable[Answer]]
    rank: Rank
    beyond_thread: bool
    """True if it changes what a whole server shares, so that moderating one's own DM is not enough."""
    confidential: bool
    """It is refused wherever others would see it."""
    slow: str
    """If set, it runs beside the chat, and this is shown if it takes long."""
    personal: bool
    """Its answer is for the person alone, and goes to their DM if need be."""
    announced: bool
    """Its answer is news for the whole channel, also where answers can be private."""
    upload: str
    """If it takes a file: what kind."""
    aliases: tuple[str, ...]
    """Its other names, for platforms whose clients have a command of their own with the first."""

    @property
    def names(self) -> tuple[str, ...]:
        """Return the command's name and its aliases."""
        return self.name, *self.aliases

    @property
    def summary(self) -> str:
        """Return the first sentence of the help."""
        return self.help.partition(". ")[0].rstrip(".") + "."

    def usage(self, prefix: str) -> str:
        """Return the command with its options, as in "/mute AGENT"."""
        return " ".join([prefix + self.name, *(option.usage for option in self.options)])

    def open_to(self, rights: Rights) -> bool:
        """Return True if someone with these rights may use the command."""
        return rights.allows(self.rank, beyond_thread=self.beyond_thread)


def command(
    name: str,
    *options: Option,
    rank: Rank = Rank.MEMBER,
    beyond_thread: bool = False,
    confidential: bool = False,
    slow: str = "",
    personal: bool = False,
    announced: bool = False,
    upload: str = "",
    aliases: tuple[str, ...] = (),
) -> Callable[[Callable[..., Awaitable[Answer]]], Command]:
    """Declare a command. The handler gets a `Context` and its options by name, and its docstring is the help."""

    def declare(handler: Callable[..., Awaitable[Answer]]) -> Command:
        help = " ".join((handler.__doc__ or "").split())
        return Command(
            name, options, help, handler, rank, beyond_thread, confidential, slow, personal, announced, upload, aliases
        )

    return declare
