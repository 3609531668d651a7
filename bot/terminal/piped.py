"""`coterie chat` in a pipe: a line in, its replies out, then the next line."""

from contextlib import closing
from typing import Any

from bot.requests import Ask, Request, Result, Say, Trained
from bot.terminal.gateway import Seat
from bot.terminal.streams import ProgressBars, input_lines, printable
from engine.work.progress import Progress


async def print_posts(ask: Ask, request: Request) -> dict[str, Any]:
    """Send a request, print its posts and progress, and return the data of its result."""
    data: dict[str, Any] = {}
    with closing(ProgressBars()) as bars:
        async for event in ask(request):
            if isinstance(event, Progress):
                bars.show(event)
            elif isinstance(event, Result):
                data = event.data
            elif event.kind == "post":
                bars.close()
                print(printable(f"{event.speaker or 'Coterie'}: {event.text}"), flush=True)
    return data


async def chat_piped(ask: Ask, seat: Seat) -> None:
    """Send each line of standard input and print its replies. At the end, wait for any training to finish."""
    async for line in input_lines():
        if line.strip():
            await print_posts(ask, Say(seat, line))
    await print_posts(ask, Trained(seat))
