"""Offers a profile, once, to someone whose platform allows one only if they ask for it."""

from engine.chat.messages import Message
from engine.chat.outbox import Outbox
from engine.chat.profiles import mark_offered_profile, may_be_offered_profile
from engine.chat.threads import get_thread
from engine.retrieval.profiles import has_told_of_themselves
from engine.storage.database import Transaction


async def offer_profile(outbox: Outbox, tx: Transaction, asking: Message) -> None:
    """Post the offer after a reply to this message, if its author has said something that a profile would hold."""
    person_id = asking.person_id
    if not person_id or not await may_be_offered_profile(tx, person_id):
        return
    thread = await get_thread(tx, asking.thread_id)
    if thread.channel.roleplay or not await has_told_of_themselves(tx, thread.id, person_id):
        return
    await mark_offered_profile(tx, person_id)
    offer = (
        f"{asking.speaker}, the agents can always keep in mind what you tell them about yourself, such as your diet or "
        f"your work. For that, send {outbox.prefix(thread.place)}privacy profile on. You will not be asked again."
    )
    await outbox.put(tx, thread.id, f"profile:{person_id}", offer)
