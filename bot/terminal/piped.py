"""`coterie chat` in a pipe: a line in, its replies out, then the next line."""

from bot.requests import Ask, Say
from bot.terminal.gateway import Seat, Shown
from bot.terminal.streams import input_lines, printable


async def chat_piped(ask: Ask, seat: Seat) -> None:
    async for line in input_lines():
        if line.strip():
            async for event in ask(Say(seat, line)):
                if isinstance(event, Shown) and event.kind == "post":
                    print(printable(f"{event.speaker or 'Coterie'}: {event.text}"), flush=True)
