"""Coterie with one flaw put in: a certain message crashes its handler."""

from unittest.mock import patch

from bot.cli.main import main
from engine.forum.speaker_selection import Choice, SelectionInput, who_answers

POISON = "this one crashes"


def _flawed(setting: SelectionInput) -> Choice:
    if setting.incoming.text == POISON:
        raise ValueError(POISON)
    return who_answers(setting)


if __name__ == "__main__":
    with patch("engine.forum.forum.who_answers", _flawed):
        main()
