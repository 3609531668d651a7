"""People, known by platform id. A display name is only a label, and anyone can choose any."""

import re
import unicodedata
from dataclasses import dataclass

from engine.chat.profiles import save_person
from engine.storage.database import Reader, Transaction


@dataclass(frozen=True)
class Author:
    """A message's author, as their gateway knows them."""

    platform_id: str
    name: str
    operator: bool = False
    bot: bool = False
    proxy: bool = False
    """True if a webhook posted it, perhaps for a role-player. It counts as a bot unless the channel allows proxies."""


@dataclass(frozen=True)
class Person:
    """A stored person, with the id that Coterie has given them."""

    id: int
    name: str
    operator: bool = False


def plain_name(name: str) -> str:
    """Return a display name as one short line, without the characters that structure a transcript."""
    visible = "".join(char for char in name if char.isprintable() or char.isspace())
    words = re.sub(r"[:\[\]<>]", " ", unicodedata.normalize("NFKC", visible)).split()
    return " ".join(words).lstrip("# ")[:40].strip() or "Someone"


def fold(name: str) -> str:
    """Return a name normalised, so that spellings which differ only in case or Unicode form compare equal."""
    return unicodedata.normalize("NFKC", name).replace("İ", "i").replace("ı", "i").casefold()


async def identify(tx: Transaction, gateway: str, author: Author) -> Person:
    """Return the stored person for a message's author, storing them first if they are new."""
    name = plain_name(author.name)
    return Person(await save_person(tx, gateway, author.platform_id, name, author.bot), name, author.operator)


async def get_person(db: Reader, person_id: int) -> Person:
    """Return the person with this id. `operator` is always False, since only a gateway can vouch for that."""
    return Person(person_id, await db.value("SELECT name FROM people WHERE id = ?", (person_id,)))
