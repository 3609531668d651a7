"""A long PDF through `coterie read`, beside its bare text extraction and embedding."""

import random
import tempfile
import textwrap
import time
from pathlib import Path

from benchmarks.homes import configure
from benchmarks.processes import timed_coterie
from config.shipped import word_lists
from engine.models.embed_worker import Worker
from engine.models.embedder import DEFAULT_FILE, DEFAULT_MODEL
from engine.work.worker import Call

_LINES, _COLUMNS = 32, 85
_PIECE_CHARACTERS = 760


def write_pdf(path: Path, pages: int) -> None:
    from reportlab.pdfgen.canvas import Canvas

    chance, canvas = random.Random(pages), Canvas(str(path))
    words = [*word_lists()["everyday"].split(), *word_lists()["stop"].split()]
    for page in range(pages):
        if page % 25 == 0:
            canvas.setFont("Helvetica-Bold", 18)
            canvas.drawString(60, 790, f"Chapter {page // 25 + 1}")
        sentences = (" ".join(chance.choices(words, k=chance.randint(8, 24))).capitalize() + "." for _ in range(60))
        canvas.setFont("Helvetica", 11)
        for number, line in enumerate(textwrap.wrap(" ".join(sentences), _COLUMNS)[:_LINES]):
            canvas.drawString(60, 760 - number * 20, line)
        canvas.showPage()
    canvas.save()


def bare(path: Path) -> float:
    """Seconds for the same library and the same embedder, already loaded, with nothing stored."""
    import pypdfium2

    embedder, call = Worker(DEFAULT_MODEL, DEFAULT_FILE, "mean", "."), Call(lambda item: None)
    embedder.load(call)
    start = time.perf_counter()
    for page in pypdfium2.PdfDocument(path):
        text = page.get_textpage().get_text_range()
        embedder.embed(call, [text[n : n + _PIECE_CHARACTERS] for n in range(0, len(text), _PIECE_CHARACTERS)], False)
    return time.perf_counter() - start


def ours(path: Path) -> tuple[float, int]:
    """Seconds from the command's start to its end, and the peak bytes of all its processes together."""
    with tempfile.TemporaryDirectory() as home:
        configure(Path(home), {})
        return timed_coterie(home, "read", path)
