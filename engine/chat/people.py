"""People, known by platform id. A display name is only a label, and anyone can choose any."""

import re
import unicodedata
from dataclasses import dataclass

from engine.chat.profiles import save_person
from engine.storage.database import Reader, Transaction


@dataclass(frozen=True)
class Author:
    """A person, as their gateway knows them."""

    platform_id: str
    name: str
    operator: bool = False
    bot: bool = False
    proxy: bool = False
    """Posted by webhook, perhaps for a role-player. It is a bot unless the channel allows proxies."""


@dataclass(frozen=True)
class Person:
    id: int
    name: str
    operator: bool = False


def plain_name(name: str) -> str:
    """One short line, without the characters that give a transcript its shape."""
    visible = "".join(char for char in name if char.isprintable() or char.isspace())
    words = re.sub(r"[:\[\]<>]", " ", unicodedata.normalize("NFKC", visible)).split()
    return " ".join(words).lstrip("# ")[:40].strip() or "Someone"


def fold(name: str) -> str:
    """The form in which two spellings of a name compare equal."""
    return unicodedata.normalize("NFKC", name).replace("İ", "i").replace("ı", "i").casefold()


async def identify(tx: Transaction, gateway: str, author: Author) -> Person:
    """Return the person behind a message's author, who is stored at first sight."""
    name = plain_name(author.name)
    return Person(await save_person(tx, gateway, author.platform_id, name, author.bot), name, author.operator)


async def get_person(db: Reader, person_id: int) -> Person:
    """Without their rights, which only a gateway can vouch for."""
    return Person(person_id, await db.value("SELECT name FROM people WHERE id = ?", (person_id,)))
