"""Dice, which a model cannot roll fairly."""

import re
import secrets

from config.errors import CoterieError
from engine.language.en import tool_cues
from engine.tools.catalog import ToolParts
from engine.tools.tool import Result, Tool, ToolContext, brief, parameters

_MOST_DICE, _MOST_SIDES, _LISTED = 1000, 1_000_000, 30
_TERM = re.compile(r"([+-])(?:(\d{0,9})d(\d{1,9}|%|f)(?:(k[hl]?|d[hl]?)(\d{0,9}))?|(\d{1,9}))")


def roll(notation: str) -> tuple[int, str]:
    """Roll dice in a notation such as 2d6+3, and return the total and a line that shows the working."""
    text = re.sub(r"\s+", "", notation[:100].lower().replace("−", "-"))
    signed = text if text.startswith(("+", "-")) else f"+{text}"
    if len(notation) > 100 or re.search(r"\d\s+[\dd]", notation) or _TERM.sub("", signed) or "d" not in text:
        raise CoterieError("Write dice as in d20, 2d6+3, 4d6kh3 (keep the highest three) or 2d20kl1.")
    total, shown = 0, []
    for sign, count, sides, keep, number, flat in _TERM.findall(signed):
        value, part = (int(flat), flat) if flat else _thrown(int(count or 1), sides, keep, int(number or bool(keep)))
        total += -value if sign == "-" else value
        shown.append(f"{sign} {part}")
    working = " ".join(shown).removeprefix("+ ")
    return total, f"{text}: {total}" if working == f"[{total}]" else f"{text}: {working} = {total}"


def _thrown(count: int, sides: str, keep: str, number: int) -> tuple[int, str]:
    """Roll one group of dice, keeping or dropping `number` of them, and return the total and the dice as text."""
    faces = range(-1, 2) if sides == "f" else range(1, (100 if sides == "%" else int(sides)) + 1)
    if not (0 < count <= _MOST_DICE and 0 < len(faces) <= _MOST_SIDES) or number > count:
        raise CoterieError(f"Roll 1 to {_MOST_DICE:,} dice of up to {_MOST_SIDES:,} sides, and keep no more than that.")
    values = [secrets.choice(faces) for _ in range(count)]
    order = sorted(range(count), key=values.__getitem__, reverse=keep not in ("kl", "dh"))
    kept = set(order[: count - number if keep.startswith("d") else number] if keep else order)
    total = sum(values[n] for n in kept)
    listed = ", ".join(str(value) if n in kept else f"~~{value}~~" for n, value in enumerate(values))
    return total, f"[{listed if count <= _LISTED else total}]"


def roll_each(dice: str) -> tuple[list[int], str]:
    """Make up to ten rolls, and return their totals and working. Words after a roll are kept as its label."""
    parts = [re.split(r"\s+(?=[^\W\d]{2})", one.strip(), maxsplit=1) for one in re.split(r",|;| and ", dice)[:10]]
    rolls = [(*roll(notation), "".join(purpose)) for notation, *purpose in parts]
    return [total for total, _, _ in rolls], "; ".join(f"{text} {brief(why, 40)}".strip() for _, text, why in rolls)


async def _roll(context: ToolContext, dice: str) -> Result:
    # Keeping the best or worst of a single d20 can only mean advantage or disadvantage, which takes two.
    totals, working = roll_each(re.sub(r"(?i)\b1?(d20k[hl]1)\b", r"2\1", dice))
    told = f"The roll came to {' and '.join(map(str, totals))}."
    return Result(told, f"rolled {working}", value=totals if totals[1:] else totals[0])


DICE = Tool(
    "roll_dice",
    "Roll dice, or toss a coin.",
    parameters({"dice": "In dice notation, with 2d20kh1 for advantage. Several rolls go between commas."}),
    _roll,
    cue=tool_cues.ROLL_DICE,
    likes=("roll the dice for me", "roll two six-sided dice", "flip a coin"),
    examples=[
        ("throw three eight-sided dice plus one", {"dice": "3d8+1"}),
        ("stealth check plus 2, with advantage", {"dice": "2d20kh1+2"}),
        ("roll at disadvantage", {"dice": "2d20kl1"}),
        ("toss a coin, twice", {"dice": "1d2, 1d2"}),
    ],
)


def tools(parts: ToolParts) -> list[Tool]:
    """Return the tool that rolls dice."""
    return [DICE]
