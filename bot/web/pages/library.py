"""Documents, and the questions that nobody could answer."""

from aiohttp import web

from bot.web.visit import Routes, Visit
from config.errors import CoterieError, counted
from engine.documents.uploads import IncomingFile
from engine.services import documents, questions
from engine.services.browsing import NotFound, conversations
from engine.work.progress import Report

routes = Routes()

_LISTED = 200
_EVERYWHERE = "everywhere"


@routes.get("/library", members=True)
async def library(visit: Visit) -> web.Response:
    """List the documents."""
    found, threads = (
        await documents.list_documents(visit.app, visit.viewer),
        await conversations(visit.app, visit.viewer),
    )
    found = sorted((one for one in found if visit.text("q").casefold() in one.name.casefold()), key=lambda one: -one.id)
    return visit.page(
        "library",
        documents=found[:_LISTED],
        more=len(found[_LISTED:]),
        places={one.id: one.place.name for one in threads},
        threads=threads,
    )


@routes.post("/library", files=True)
async def upload(visit: Visit) -> web.Response:
    """Have the agents read files."""
    app, to = visit.app, _EVERYWHERE if visit.text("thread") == _EVERYWHERE else None
    viewer, agent = (
        await visit.viewer_in(0 if to else visit.number("thread")),
        visit.agent() if visit.number("agent") else None,
    )
    if not (saved := await visit.uploads()):
        raise CoterieError("Choose a file.")

    async def read(report: Report) -> str:
        try:
            files = [IncomingFile(name, "path", str(path)) for name, path in saved]
            return await documents.read_until_searchable(app, viewer, files, agent, to, report)
        finally:
            for _, path in saved:
                path.unlink(missing_ok=True)

    return visit.done(visit.tasks.start(f"Reading {counted(len(saved), 'file')}", "/library", read))


@routes.get("/library/documents/{document}", members=True)
async def document(visit: Visit) -> web.Response:
    """Show a document's chapters, or its beginning."""
    for one in await documents.list_documents(visit.app, visit.viewer):
        if one.id == visit.number("document"):
            chapters, passages = await documents.contents(visit.app, visit.viewer, one)
            return visit.page("document", document=one, chapters=chapters, passages=passages)
    raise NotFound


@routes.post("/library/documents/{document}/remove", members=True)
async def remove(visit: Visit) -> web.Response:
    """Forget a document."""
    await documents.remove(visit.app, visit.viewer, [visit.number("document")])
    return visit.done("/library", "The document is removed, with all that came of it.")


@routes.get("/library/questions", members=True)
async def open_questions(visit: Visit) -> web.Response:
    """List the questions that the agents could not answer."""
    return visit.page("questions", groups=await questions.list_questions(visit.app, visit.viewer))


@routes.post("/library/questions/{number}", members=True)
async def answer(visit: Visit) -> web.Response:
    """Answer a question, or drop it."""
    app, viewer, number = visit.app, visit.viewer, str(visit.number("number"))
    if visit.text("drop"):
        await questions.drop(app, viewer, number)
        return visit.done("/library/questions", "Dropped.")
    if not (text := visit.text("answer")):
        raise CoterieError("Write the answer.")
    told = await questions.answer(app, viewer, number, text, await questions.answerable(app, viewer, number))
    return visit.done("/library/questions", f"The agents know that now, and {counted(told, 'asker')} will be told.")
