"""Viewers for calling the services directly, as a front end other than chat would."""

from engine.chat.people import Author, identify
from engine.chat.rights import rights_of
from engine.memory.visibility import Viewer


async def viewer_of(world, name, channel="hall", server="one", *, is_private=False):
    """On the test platform, Op is the operator, Mo moderates every channel, and anyone else is a member."""
    author, thread = Author(name.lower(), name, operator=name == "Op"), await world.thread(channel, server)
    async with world.app.db.transaction() as tx:
        person = await identify(tx, "platform", author)
    rights = await rights_of(world.platform, thread.place, author, person.id)
    return Viewer(person=person, rights=rights, is_private=is_private, thread=thread, gateway=world.platform)
