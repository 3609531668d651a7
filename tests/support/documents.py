"""Files of each kind, made on the spot."""

import zipfile
from io import BytesIO

from PIL import Image, ImageDraw, ImageFont

from engine.documents.worker import Worker


def passages(folder, name, data):
    """As the parser cuts it, but in this process."""
    (path := folder / "given").write_bytes(data.encode() if isinstance(data, str) else data)
    worker, found = Worker(), []
    try:
        worker.open(None, str(path), name, "", 0)
        while True:
            found += (batch := worker.more(None))["passages"]
            if batch["over"]:
                return found
    finally:
        worker.close(None)


def saved(thing, *arguments):
    thing.save(out := BytesIO(), *arguments)
    return out.getvalue()


def picture(text):
    image = Image.new("RGB", (700, 200), "white")
    ImageDraw.Draw(image).text((30, 70), text, "black", ImageFont.load_default(44))
    return image


def pdf(pages, *, front=0, password=None):
    """A page is its text, or a heading and a picture. "# " begins a heading. `front` pages are numbered i, ii…"""
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(out := BytesIO(), encrypt=password, invariant=True)
    if front:
        canvas.addPageLabel(0, "ROMAN_LOWER")
        canvas.addPageLabel(front, "ARABIC", 1)
    for page in pages:
        text, image = page if isinstance(page, tuple) else (page, None)
        for number, line in enumerate(text.split("\n")):
            canvas.setFont("Helvetica", 18 if line.startswith("# ") else 11)
            canvas.drawString(60, 790 - 24 * number, line.removeprefix("# "))
        if image:
            canvas.drawImage(ImageReader(image), 20, 300, 560, 320)
        canvas.showPage()
    canvas.save()
    return out.getvalue()


def zipped(files):
    with zipfile.ZipFile(out := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def epub(*bodies, more=None):
    items = "".join(f'<item id="p{n}" href="p%20{n}.xhtml"/>' for n in range(len(bodies)))
    spine = "".join(f'<itemref idref="p{n}"/>' for n in range(len(bodies)))
    return zipped(
        {
            "META-INF/container.xml": '<container><rootfile full-path="b/c.opf"/></container>',
            "b/c.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
            **{
                f"b/p {n}.xhtml": f"<html><head><title/></head><body>{body}</body></html>"
                for n, body in enumerate(bodies)
            },
            **(more or {}),
        }
    )


def workbook(rows, title="Stock"):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.title = title
    for row in rows:
        book.active.append(row)
    return saved(book)
