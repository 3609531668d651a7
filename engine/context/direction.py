"""Builds the prompt sections with which people direct a story: their personas, the author's note and the style."""

from engine.chat.personas import personas_in
from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, wording
from engine.storage.database import Reader

_PERSONA_TOKENS = 200
_MOST_PERSONAS = 8


async def players(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Describe the players' characters. If there are many, only the asker's is sure to be among them."""
    described = {id: one for id, one in (await personas_in(db, context.thread)).items() if one.description}
    if len(described) > _MOST_PERSONAS:
        described = {
            id: described[id] for id in sorted(described, key=lambda id: id != context.asker.id)[:_MOST_PERSONAS]
        }
    blocks = []
    for persona in described.values():
        # A player's text goes into the system message, so it is kept to one line.
        text = " ".join(persona.description.replace("{{user}}", persona.name).split())
        text = await clip(context.model, text, min(_PERSONA_TOKENS, gathered.room // 4 // len(described)))
        blocks.append(Block(Slot.STANDING, "system", wording("player", name=persona.name, text=text)))
    return blocks


async def directions(context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the card's note, the channel's note, its style and its length, which all stay near the prompt's end."""
    channel, card = context.thread.channel, context.agent.card
    own = card.extensions.get("depth_prompt") if card else None
    texts = [str(own.get("prompt") or "") if isinstance(own, dict) else "", channel.note, channel.style]
    text = await clip(context.model, context.fill("\n".join(filter(None, texts))), gathered.room // 4)
    length = wording(f"length_{channel.length}") if channel.length else ()
    parts = wording("instruction", text=context.speakers.contain(text) + "\n" * bool(text and length)) + length
    return [Block(Slot.NOTE, "user", parts)] if text or length else []
