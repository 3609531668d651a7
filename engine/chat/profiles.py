"""The people table, and what people have chosen: a time zone, not being remembered, and links between their ids."""

import hashlib
import json
import math
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from engine.chat.policies import policy_of
from engine.storage.database import Reader, Transaction

NAMELESS = "Someone"
CODE_SECONDS = 600
_CODE_LETTERS = "ABCDEFGHJKMNPQRSTVWXYZ23456789"  # none that can be misread as another
_CODE_LENGTH = 12


@dataclass(frozen=True)
class Profile:
    """A person's account on one platform, with their settings."""

    id: int
    gateway: str
    platform_id: str
    name: str
    zone: str | None
    opted_out: bool


async def save_person(tx: Transaction, gateway: str, platform_id: str, name: str, is_bot: bool) -> int:
    """Return the id of a platform's user, after storing them if they are new or have changed."""
    values = gateway, platform_id, name, is_bot
    known = await tx.value(
        "SELECT id FROM people WHERE gateway = ? AND platform_id = ? AND name = ? AND bot = ?", values
    )
    sql = """INSERT INTO people (gateway, platform_id, name, bot) VALUES (?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET name = excluded.name, bot = excluded.bot RETURNING id"""
    return int(known or await tx.value(sql, values))


async def find_person(db: Reader, gateway: str, platform_id: str) -> tuple[int, str] | None:
    """Return the id and the name of a platform's user, or None if they are unknown."""
    row = await db.one("SELECT id, name FROM people WHERE gateway = ? AND platform_id = ?", (gateway, platform_id))
    return (row[0], row[1]) if row else None


async def save_past_person(tx: Transaction, gateway: str, platform_id: str, name: str | None, is_bot: bool) -> int:
    """Return the id of a platform's user, after storing them if they are new. A known one keeps their present name."""
    known = await find_person(tx, gateway, platform_id)
    if known and (known[1] != NAMELESS or await erased_until(tx, known[0]) > 0):
        return known[0]
    return await save_person(tx, gateway, platform_id, name or NAMELESS, is_bot)


async def clear_unused_names(tx: Transaction, others: Collection[int] = ()) -> None:
    """Erase the names of people known only from imports, and of `others`, if nothing of theirs is remembered."""
    await tx.run(
        f"""UPDATE people SET name = '{NAMELESS}'
            WHERE (platform_id GLOB 'import:*' OR id IN (SELECT value FROM json_each(?))) AND name != '{NAMELESS}'
            AND NOT EXISTS (SELECT 1 FROM memories WHERE author_id = people.id)
            AND NOT EXISTS (SELECT 1 FROM threads WHERE partner_id = people.id)""",
        (json.dumps(list(others)),),
    )


async def refused_until(db: Reader, ids: Collection[int]) -> dict[int, float]:
    """Map those of these people who have opted out or been erased to the time up to which nothing is to be stored."""
    rows = await db.all(
        """SELECT id, opted_out, erased_until FROM people
           WHERE id IN (SELECT value FROM json_each(?)) AND (opted_out OR erased_until IS NOT NULL)""",
        (json.dumps(list(ids)),),
    )
    return {id: math.inf if opted_out else until for id, opted_out, until in rows}


async def profiles(db: Reader, person_id: int) -> list[Profile]:
    """Return the profile with this id, followed by those linked to it."""
    rows = await db.all(
        """SELECT id, gateway, platform_id, name, zone, opted_out FROM people
           WHERE id = ?1 OR link = (SELECT link FROM people WHERE id = ?1) ORDER BY id != ?1, id""",
        (person_id,),
    )
    return [Profile(**dict(row)) for row in rows]


async def linked_ids(db: Reader, person_id: int) -> frozenset[int]:
    """Return this person's id and the ids that are linked to it."""
    return frozenset(profile.id for profile in await profiles(db, person_id))


async def zone_of(db: Reader, person_id: int, default: tzinfo) -> tzinfo:
    """Return the time zone that a person has set on any linked profile, or else `default`."""
    return next((ZoneInfo(profile.zone) for profile in await profiles(db, person_id) if profile.zone), default)


async def zone_of_author(db: Reader, gateway: str, platform_id: str, default: tzinfo) -> tzinfo:
    """Return the time zone of the person with that platform id, or `default` if they are unknown or have none."""
    person_id = await db.value("SELECT id FROM people WHERE gateway = ? AND platform_id = ?", (gateway, platform_id))
    return await zone_of(db, person_id, default) if person_id else default


async def set_zone(tx: Transaction, person_id: int, zone: str | None) -> None:
    """Set or clear the time zone on all of a person's linked profiles."""
    await tx.run_many("UPDATE people SET zone = ? WHERE id = ?", [(zone, id) for id in await linked_ids(tx, person_id)])


async def set_opted_out(tx: Transaction, person_id: int, opted_out: bool) -> None:
    """Set whether a person has opted out of being remembered, on all their linked profiles."""
    ids = await linked_ids(tx, person_id)
    await tx.run_many("UPDATE people SET opted_out = ? WHERE id = ?", [(opted_out, id) for id in ids])


async def has_opted_out(db: Reader, person_id: int) -> bool:
    """Return True if the person has opted out of being remembered."""
    return bool(await db.value("SELECT opted_out FROM people WHERE id = ?", (person_id,)))


async def erased_until(db: Reader, person_id: int) -> float:
    """Return the time of a person's last erasure. Nothing that they said before it may be stored, even if new."""
    return float(await db.value("SELECT coalesce(erased_until, -1e18) FROM people WHERE id = ?", (person_id,)))


async def erase_profiles(tx: Transaction, ids: Collection[int], until: float) -> None:
    """Erase people's names and settings. Platform ids and opt-outs stay, or erased messages could come back."""
    sql = f"UPDATE people SET name = '{NAMELESS}', zone = NULL, link = NULL, erased_until = ? WHERE id = ?"
    await tx.run_many(sql, [(until, id) for id in ids])
    await tx.run_many("DELETE FROM link_codes WHERE person_id = ?", [(id,) for id in ids])


def _digest(code: str) -> str:
    return hashlib.sha256(re.sub(r"[\W_]", "", code).upper().encode()).hexdigest()


async def new_code(tx: Transaction, person_id: int, now: float) -> str:
    """Return a new short-lived code for linking this person's accounts. It replaces any earlier one."""
    code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))
    await tx.run("INSERT OR REPLACE INTO link_codes VALUES (?, ?, ?)", (person_id, _digest(code), now + CODE_SECONDS))
    return "-".join(re.findall("....", code))


async def spend_code(tx: Transaction, code: str, now: float) -> Profile | None:
    """Use up a link code, and return its owner's profile. Return None if it is unknown or has expired."""
    row = await tx.one("DELETE FROM link_codes WHERE digest = ? RETURNING person_id, expires", (_digest(code),))
    return (await profiles(tx, row["person_id"]))[0] if row and now < row["expires"] else None


async def link(tx: Transaction, one: int, other: int) -> None:
    """Link two profiles, and all those linked to either, as one person. An opt-out on any applies to all."""
    joined = [*await profiles(tx, one), *await profiles(tx, other)]
    shared = secrets.randbits(62), any(profile.opted_out for profile in joined)
    await tx.run_many("UPDATE people SET link = ?, opted_out = ? WHERE id = ?", [(*shared, p.id) for p in joined])


async def unlink(tx: Transaction, person_id: int) -> None:
    """Unlink all of a person's profiles, so that they can also cut off an account that they no longer control."""
    await tx.run_many("UPDATE people SET link = NULL WHERE id = ?", [(id,) for id in await linked_ids(tx, person_id)])


async def may_be_profiled(db: Reader, person_id: int) -> bool:
    """Return whether agents may profile this person: as they chose, or else as their platform allows."""
    row = await db.one("SELECT opted_out, profiled, gateway FROM people WHERE id = ?", (person_id,))
    if not row or row["opted_out"]:
        return False
    return policy_of(row["gateway"]).may_profile if row["profiled"] is None else bool(row["profiled"])


async def may_be_offered_profile(db: Reader, person_id: int) -> bool:
    """Return True if a profile needs this person's consent, and they have neither chosen nor been asked."""
    sql = """SELECT gateway FROM people WHERE id = ? AND profiled IS NULL
             AND NOT (opted_out OR was_offered_profile OR bot)"""
    gateway = await db.value(sql, (person_id,))
    return bool(gateway) and not policy_of(gateway).may_profile


async def mark_offered_profile(tx: Transaction, person_id: int) -> None:
    """Record that the person has been offered a profile."""
    await tx.run("UPDATE people SET was_offered_profile = 1 WHERE id = ?", (person_id,))


async def is_approachable(db: Reader, person_id: int | None) -> bool | None:
    """Return whether the person lets agents approach them unasked, or None if they have not chosen."""
    choice = await db.value("SELECT approachable FROM people WHERE id = ?", (person_id,))
    return None if choice is None else bool(choice)


async def choose(tx: Transaction, ids: Collection[int], what: Literal["profiled", "approachable"], on: bool) -> None:
    """Store these people's choice of whether agents may profile them or approach them."""
    await tx.run_many(f"UPDATE people SET {what} = ? WHERE id = ?", [(on, id) for id in ids])
