"""Evaluate whether a trained LoRA is good enough to activate, and plot its loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Any

_LEAST_GAIN = 0.05
_MOST_PROSE_LOSS = 1.25
_LEAST_KEPT = 0.6
"""The share of the base model's score on general questions that must remain. One more miss is always allowed."""
_WIDTH, _HEIGHT, _MARGIN = 720, 400, 56


@dataclass(frozen=True)
class Evaluation:
    """The evaluation of a LoRA: any reason not to activate it, its figures, and sample answers."""

    fault: str
    """Why the LoRA should not be activated, or an empty string if it is good."""
    figures: str
    answers: str


def one_line(text: str, most: int = 160) -> str:
    """Return the text as one line of at most `most` characters."""
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def judge(results: Mapping[str, Any]) -> Evaluation:
    """Evaluate a LoRA by comparing the test results from before and after training."""
    before, after, fault = results["before"], results["after"], ""
    # Written so that a loss of NaN fails.
    if not after["loss"] <= before["loss"] * (1 - _LEAST_GAIN):
        fault = "It is no better than the base model on what was held out."
    elif not after["prose"] <= before["prose"] * _MOST_PROSE_LOSS or after["right"] < min(
        before["right"] * _LEAST_KEPT, before["right"] - 1
    ):
        fault = "It has lost too much of its general ability. Try fewer training.epochs, or more varied data."
    figures = (
        f"Held-out loss: {before['loss']:.2f} before, {after['loss']:.2f} after. General questions right: "
        f"{before['right']} of {before['asked']} before, {after['right']} after. Loss on other prose: "
        f"{before['prose']:.2f} before, {after['prose']:.2f} after."
    )
    pairs = zip(before["answers"], after["answers"], strict=True)
    lines = [
        f"> {one_line(asked)}\n- Before: {one_line(old)}\n- After: {one_line(new)}" for (asked, old), (_, new) in pairs
    ]
    return Evaluation(fault, figures, "\n".join(lines))


def curve(results: Mapping[str, Any]) -> bytes:
    """Return a PNG plot of the training loss and the held-out loss."""
    from PIL import Image, ImageDraw, ImageFont

    training, held = list(enumerate(results["losses"], 1)), [(0, results["before"]["loss"]), *results["held_out"]]
    top, steps = max(loss for _, loss in (*training, *held)) * 1.05 or 1, len(training)
    image, font = Image.new("RGB", (_WIDTH, _HEIGHT), "white"), ImageFont.load_default(15)
    draw = ImageDraw.Draw(image)

    def at(step: float, loss: float) -> tuple[float, float]:
        return _MARGIN + step / steps * (_WIDTH - 2 * _MARGIN), _HEIGHT - _MARGIN - loss / top * (_HEIGHT - 2 * _MARGIN)

    for share in (0, 0.25, 0.5, 0.75, 1):
        draw.line([at(0, top * share), at(steps, top * share)], "#dddddd")
        draw.text((_MARGIN - 8, at(0, top * share)[1]), f"{top * share:.1f}", "black", font, "rm")
        draw.text((at(steps * share, 0)[0], _HEIGHT - _MARGIN + 8), f"{steps * share:.0f}", "black", font, "mt")
    draw.text((_WIDTH / 2, _HEIGHT - 10), "steps", "black", font, "mb")
    for number, (name, points, colour) in enumerate((("training", training, "#3b75af"), ("held-out", held, "#d9651a"))):
        draw.line([at(*point) for point in points], colour, 2 + number)
        draw.text((_MARGIN + 140 * number, 18), f"{name} loss", colour, font)
    image.save(out := BytesIO(), "PNG")
    return out.getvalue()
