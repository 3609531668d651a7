"""What a file's author has hidden is skipped, and named. In each file, the hidden word is "numbat"."""

import docx
import openpyxl
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE

from engine.documents.worker import Worker
from tests.support.documents import saved, zipped

TEXT = "some of its text, which is hidden"


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "given").write_bytes(data)
        (worker := Worker()).open(None, str(path), "given", "", 0)
        batch = worker.more(None)
        worker.close(None)
        return "\n".join(one["text"] for one in batch["passages"]), list(batch["unread"])

    return read


def with_hidden_sheets():
    book = openpyxl.Workbook()
    book.active.append(["open", "to all"])
    for title, state in (("Pay", "hidden"), ("Keys", "veryHidden")):
        (sheet := book.create_sheet(title)).append(["numbat"])
        sheet.sheet_state = state
    return saved(book)


def test_hidden_sheets(read):
    assert read(with_hidden_sheets()) == (
        "open | to all",
        ["sheet Pay, which is hidden", "sheet Keys, which is hidden"],
    )


async def test_the_channel_is_told_of_a_hidden_sheet_and_cannot_recall_it(world):
    assert "Not read: sheet Pay, which is hidden" in (await world.upload("a.xlsx", with_hidden_sheets(), "/read"))[-1]
    assert not await world.app.db.all("SELECT 1 FROM memories WHERE text LIKE '%numbat%'")


def test_hidden_rows_columns_and_cells(read):
    sheet = (book := openpyxl.Workbook()).active
    for first, last in (("name", "town"), ("numbat", "numbat"), ("Jo", "Oslo"), ("Al", "numbat"), ("numbat", "")):
        sheet.append([first, "numbat", "numbat", last])
    sheet.column_dimensions.group("B", "C", hidden=True)
    sheet.row_dimensions[2].hidden = sheet.row_dimensions[9].hidden = True
    sheet.row_dimensions[5].hidden = True
    sheet["D4"].number_format = ";;;"
    assert read(saved(book)) == (
        "name | town\nJo | Oslo\nAl",
        ["rows 2 and 5, columns B–C and 1 cell of sheet Sheet, which it hides"],
    )


def test_hidden_text_in_word(read):
    word = docx.Document()
    word.styles.add_style("Secret", WD_STYLE_TYPE.PARAGRAPH).font.hidden = True
    word.styles.add_style("Aside", WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Secret"]
    word.styles.add_style("Answer", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    (paragraph := word.add_paragraph("Open.")).add_run("numbat").font.hidden = True
    paragraph.add_run("numbat", "Answer")
    word.add_paragraph("numbat", "Aside").add_run("Shown.").font.hidden = False
    word.sections[0].header.paragraphs[0].add_run("numbat").font.hidden = True
    assert read(saved(word)) == ("Open.\nShown.", [TEXT])


def test_hidden_slides_and_shapes(read):
    deck = pptx.Presentation()
    for title in ("numbat", "Tides"):
        (slide := deck.slides.add_slide(deck.slide_layouts[0])).shapes.title.text = title
    deck.slides[0].element.set("show", "0")
    slide.placeholders[1].text = "numbat"
    slide.placeholders[1].element.xpath(".//p:cNvPr")[0].set("hidden", "1")
    assert read(saved(deck)) == ("Tides", [TEXT, "slide 1, which is hidden"])


def open_document(kind, body):
    hiding = {"sheet": 't:display="false"', "slide": 't:visibility="hidden"', "text": 't:display="none"'}
    styles = "".join(f'<style t:name="{name}"><properties {how}/></style>' for name, how in hiding.items())
    return zipped({"content.xml": f'<d xmlns="o" xmlns:t="t">{styles}<body><{kind}>{body}</{kind}></body></d>'})


def row(*cells, attributes=""):
    return f"<table-row {attributes}>{''.join(f'<table-cell><p>{one}</p></table-cell>' for one in cells)}</table-row>"


def test_what_opendocument_hides(read):
    rows = row("a", "numbat", "b") + row("numbat", attributes='t:visibility="filter"') + row("c", "numbat", "d")
    sheets = f'<table t:name="One"><table-column/><table-column t:visibility="collapse"/>{rows}</table>'
    sheets += f'<table t:name="Pay" t:style-name="sheet">{row("numbat")}</table>'
    assert read(open_document("spreadsheet", sheets)) == (
        "a | b\nc | d",
        ["row 2 and column B of sheet One, which it hides", "sheet Pay, which is hidden"],
    )
    slides = '<page t:style-name="slide"><p>numbat</p></page><page><p>Tides</p></page>'
    assert read(open_document("presentation", slides)) == ("Tides", ["slide 1, which is hidden"])
    text = '<p>Open <span t:style-name="text">numbat</span>day</p><section t:display="none"><p>numbat</p></section>'
    assert read(open_document("text", text)) == ("Open day", [TEXT])


def test_hidden_text_in_rtf_and_html(read):
    assert read(rb"{\rtf1\viewkind4 Open {\v numbat \'e9{\b numbat}}\v numbat\v0 day\par}") == ("Open day", [TEXT])
    page = b'<html><p>Open</p><p hidden="hidden">numbat</p><p style="VISIBILITY: hidden">numbat</p>'
    assert read(page)[0] == "Open"
