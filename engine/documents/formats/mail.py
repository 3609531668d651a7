"""Reading e-mail files, with their attachments."""

from dataclasses import replace
from email import message_from_bytes, policy
from email.message import EmailMessage, MIMEPart
from io import BytesIO

from config.errors import CoterieError
from engine.documents.blocks import Block, Blocks, Source, Spot
from engine.documents.formats import recognition
from engine.documents.formats.markup import Walker, html_text, parse
from engine.documents.formats.plain import prose_blocks


def _bytes(part: MIMEPart) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def read(source: Source) -> Blocks:
    """Yield the blocks of an e-mail's headers, body and attachments."""
    return _message(source, message_from_bytes(source.read().removeprefix(b"\xef\xbb\xbf"), policy=policy.default))


def _message(source: Source, message: EmailMessage) -> Blocks:
    yield Block(str(message.get("subject", "")), "heading", level=1)
    yield Block("\n".join(f"{name}: {message[name]}" for name in ("From", "To", "Cc", "Date") if name in message))
    # One body only: the plain and the HTML part say the same.
    bodies = (message.get_body((kind,)) for kind in ("plain", "html"))
    if (body := next((one for one in bodies if one is not None and _bytes(one).strip()), None)) is not None:
        charset = body.get_content_charset() or ""
        if body.get_content_subtype() == "html":
            yield from Walker().blocks(parse(html_text(source, _bytes(body), charset)))
        else:
            yield from prose_blocks(source.decode(_bytes(body), charset), lined=False)
    for part in message.iter_attachments():
        if part.get_content_type() == "message/rfc822":
            yield from _message(source, part.get_content())
        elif name := " ".join((part.get_filename() or "").split())[:80]:
            yield from _attachment(source, Source(name, BytesIO(_bytes(part))))


def _attachment(source: Source, attached: Source) -> Blocks:
    try:
        if (kind := recognition.recognise(attached)) == "sound":
            raise CoterieError("Send a recording by itself.")
        blocks = list(recognition.read(attached, kind))
    except CoterieError as error:
        source.miss(f"its attachment {attached.name}. {str(error).rstrip('.')}")
        return
    if attached.notice:
        source.notice = source.notice or f"{attached.name}: {attached.notice}"
    for reason in attached.unread:
        source.miss(f"some of its attachment {attached.name}: {reason}")
    for block in (Block(attached.name, "heading"), *blocks):
        within = f", {block.spot.unit} {block.spot.label or block.spot.number}" * bool(block.spot.unit)
        yield replace(block, line=0, spot=Spot(label=f"attachment {attached.name}{within}"))
