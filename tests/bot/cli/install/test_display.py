"""The progress display, on a clock that the test moves."""

import sys

import pytest

from bot.cli.install.display import Display
from engine.work.progress import Progress


@pytest.fixture
def clock():
    return [0]


def test_the_estimate_is_the_slowest_lanes_at_the_speed_of_this_run(clock):
    display = Display(lambda: clock[0])
    display.report("a", Progress("Downloading", 500_000_000, 1_000_000_000, "B"))  # an earlier run got that far
    display.report("b", Progress("Compiling", 0, 100))
    clock[0] = 10
    display.report("a", Progress("Downloading", 600_000_000, 1_000_000_000, "B"))
    assert display.lines() == ["Downloading: 60%, 600 MB, 40 s left", "Compiling: 0%", "At least 40 s left"]
    display.report("b", Progress("Compiling", 10, 100))
    display.later = "the model"
    assert display.lines()[-1] == "About 1 min 30 s left, and then the model"


def test_the_estimate_follows_a_change_of_speed(clock):
    display = Display(lambda: clock[0])
    for clock[0] in range(200):
        display.report("a", Progress("Downloading", min(clock[0], 100) * 9 + clock[0], 1129))
    assert display.lines()[-1] == "About 30 s left"


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_escape_codes_and_standard_output_gets_nothing(clock, capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr("bot.cli.install.display._LOG_SECONDS", 0.01)
    display, shown = Display(lambda: clock[0]), ""
    with display.showing():
        display.report("a", Progress("Compiling", 1, 2))
        while "Compiling: 50%" not in shown:
            shown += capsys.readouterr().err
        clock[0] = 70
        display.finish("a")
    out, rest = capsys.readouterr()
    assert "[setup] Compiling: done in 1 min 10 s.\n" in rest
    assert ("\x1b[" in shown + rest, out) == (is_terminal, "")
