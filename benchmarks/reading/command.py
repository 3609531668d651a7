"""The `reading` benchmark."""

import asyncio
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.reading.questions import missed
from benchmarks.reading.speed import bare, ours, write_pdf

_MOST_TIME, _MOST_GROWTH, _LEAST_FOUND = 1.3, 1.15, 0.8


def _speed(pages: int) -> list[tuple[str, bool]]:
    with tempfile.TemporaryDirectory() as folder:
        long, short = Path(folder, "long.pdf"), Path(folder, "short.pdf")
        write_pdf(long, pages)
        write_pdf(short, pages // 4)
        (_, short_bytes), plain, (seconds, long_bytes) = ours(short), bare(long), ours(long)
    growth = long_bytes / short_bytes
    return [
        (f"{pages:,} pages: {seconds:.1f} s against {plain:.1f} s bare = {seconds / plain:.2f} (at most {_MOST_TIME})",
         seconds / plain <= _MOST_TIME),
        (f"Peak memory: {long_bytes / 1e6:.0f} MB against {short_bytes / 1e6:.0f} MB for {pages // 4} pages = "
         f"{growth:.2f} (at most {_MOST_GROWTH})", growth <= _MOST_GROWTH),
    ]  # fmt: skip


def _questions(book: Path, which: str) -> tuple[str, bool]:
    misses, asked = asyncio.run(missed(book, which))
    click.echo("".join(f"Missed: {question}\n" for question in misses), err=True, nl=False)
    found, least = asked - len(misses), round(asked * _LEAST_FOUND)
    return f"Right passage in the prompt: {found} of {asked} (at least {least})", found >= least


@click.command()
@click.option("--pages", default=1000, help="Of the PDF. 0 leaves speed and memory out.")
@click.option("--book", type=click.Path(exists=True, path_type=Path), help="Winter Sports in Switzerland, as EPUB.")
@click.option("--tuning", is_flag=True, help="Ask the questions that are kept for tuning instead.")
def reading(pages: int, book: Path | None, tuning: bool) -> None:
    """A long PDF's time and memory, and whether questions about a book get their passage."""
    figures = _speed(pages) if pages else []
    figures += [_questions(book.resolve(), "tuning" if tuning else "measured")] if book else []
    click.echo("\n".join(line + " MISSED" * (not met) for line, met in figures))
    sys.exit(not all(met for _, met in figures))
