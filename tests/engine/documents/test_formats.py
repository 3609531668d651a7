"""What each kind of file is read to. Names such as D4 are those of known failures."""

import csv
import io
import json
from datetime import date
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from config.errors import CoterieError
from engine.documents import limits
from engine.documents.blocks import Block
from engine.documents.chunking import chunk_blocks
from engine.documents.code import functions
from engine.documents.locators import places_in
from tests.support.documents import epub, passages, pdf, saved, workbook, zipped

ROWS = [["dish", "note", "price"], ["crème brûlée", "sweet, cold", "7,50 €"], ["Käse", 'the "best"', "4,00 €"]]
TABLE = 'dish | note | price\ncrème brûlée | sweet, cold | 7,50 €\nKäse | the "best" | 4,00 €'
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.fixture
def read(tmp_path):
    return lambda name, data: [(one["place"], one["text"]) for one in passages(tmp_path, name, data)]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_way_of_saving_gives_the_same_text(read, encoding, end):
    def text(name, content):
        return read(name, content.replace("\n", end).encode(encoding))[0][1]

    assert text("menu", "crème brûlée, 7 €\nto share\n") == "crème brûlée, 7 €\nto share"
    assert text("menu.html", "<html>\n<p>crème <b>brûlée</b>,\n7 €<script>x</script>") == "crème brûlée, 7 €"
    for options in ({"indent": 2, "ensure_ascii": False}, {}):
        assert (
            text("menu.json", json.dumps([{"dish": "crème brûlée", "€": 7}], **options))
            == "[0]: dish: crème brûlée; €: 7"
        )
    for separator in ",;\t|":
        csv.writer(out := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(ROWS)
        assert text("menu.csv", out.getvalue()) == text("menu.csv", f"sep={separator}\n{out.getvalue()}") == TABLE
        assert text("menu.csv", f"Menu, in full\n\n{out.getvalue()}").endswith(f"in full\n{TABLE}")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, это правила нашего клуба.", "cp1251"),
        ("我周末想去图书馆借书，你呢", "gbk"),
        ("髙橋さんは名古屋に住んでいます", "cp932"),
        ("Wir mögen Äpfel, Öl und süße Grüße.", "cp1252"),
        ("plain words\n" * 30_000 + "café", "cp1252"),
    ],
    ids=lambda value: value[:8],
)
def test_other_code_pages_are_recognised(read, text, encoding):
    assert read("a.txt", text.encode(encoding))[-1][1].endswith(text.rpartition("\n")[2])


def test_each_passage_of_a_table_has_its_header_and_rows(read):
    rows = [
        ["Stock list"],
        [],
        [None, "part", "since", "count"],
        *([None, f"bolt {n}", date(2026, 3, 4), n] for n in range(60)),
    ]
    found = read("stock.xlsx", workbook(rows))
    assert len(found) > 2
    assert all("part | since | count\nbolt" in text for _, text in found)
    assert found[-1][0].startswith("sheet Stock, rows ")
    assert found[-1][0].endswith("–63")
    assert found[-1][1].endswith("bolt 59 | 2026-03-04 | 59")


def test_office_files_keep_their_structure_whatever_they_are_called(read):
    import docx
    import pptx

    word = docx.Document()
    word.add_heading("Leave", 1)
    word.add_paragraph("Staff get 30 days.")
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, ("Grade", "Days"), strict=True):
        cell.text = text
    assert read("handbook.pdf", saved(word)) == [("“Leave”, paragraph 1", "Leave\nStaff get 30 days.\nGrade | Days")]
    deck = pptx.Presentation()
    for title in ("Tides", "Moons"):
        (slide := deck.slides.add_slide(deck.slide_layouts[0])).shapes.title.text = title
    slide.notes_slide.notes_text_frame.text = "Mention Io."
    assert read("deck", saved(deck)) == [("slide 1", "Tides"), ("slide 2", "Moons\nNotes: Mention Io.")]
    body = '<h t:outline-level="1">Pets</h><list><list-item><p>Two<s/>cats</p></list-item></list>'
    odt = zipped({"content.xml": f'<d xmlns="o" xmlns:t="t"><body><text>{body}</text></body></d>'})
    assert read("a.txt", odt) == [("“Pets”", "Pets\n- Two cats")]
    assert read("a.doc", rb"{\rtf1\ansi\ansicpg1252 Caf\'e9 {\b au} lait\par}") == [("", "Café au lait")]


def test_a_book_is_cited_by_its_printed_page_and_no_sentence_is_torn(read):
    first = '<h1>Chapter 1</h1><p>It rained <span epub:type="pagebreak" title="8"/>all day. Then it snowed.</p>'
    assert read("b.epub", epub(first, "<p>Spring came.</p>")) == [
        ("“Chapter 1”", "Chapter 1\nIt rained all day."),
        ("page 8", "Then it snowed."),
        ("page 8", "Spring came."),
    ]
    assert [place for place, _ in read("b.pdf", pdf(["Preface", "One", "Two"], front=1))] == [
        "page i",
        "page 1",
        "page 2",
    ]


def test_mail_is_read_once_and_with_its_attachments(read):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "a@example.org", "b@example.org", "Fête"
    mail.set_content("Bring a kite.")
    mail.add_alternative("<p>Bring a <b>kite</b>.</p>", subtype="html")
    mail.add_attachment(pdf(["Gate 4"]), "application", "pdf", filename="map.pdf")
    found = read("saved", mail.as_bytes())
    assert str(found).count("Bring a kite.") == 1
    assert ("attachment map.pdf, page 1", "Gate 4") in found


@pytest.mark.parametrize(
    ("code", "symbols"),
    [
        ('import os\n\n@cache\ndef a(x):\n    """Doc\nat the margin"""\n\n    return 1\n\nX = 2\n', ["", "a", ""]),
        ("// Adds.\nfunc (s *S) Add(a int) int {\n\treturn a\n}\nfunc main() {\n}\n", ["Add", "main"]),
        ("export const go = async (a) => {\n  run(a);\n};\nif (x) {\n  y();\n}\n", ["go", ""]),
        ("#include <a.h>\n\nstatic int sum(int a,\n    int b)\n{\n  return a;\n}\n", ["", "sum"]),
        (
            "class Big {\n"
            + "".join(f"  int m{n}() {{\n{('    step();' + chr(10)) * 90}\n  }}\n" for n in (1, 2))
            + "}\n",
            ["Big", "Big.m1", "Big.m2"],
        ),
        ("def greet(name)\n  puts name\nend\n", ["greet"]),
    ],
    ids=["Python", "Go", "JavaScript", "C", "Java", "Ruby"],
)
def test_code_is_cut_into_whole_functions(code, symbols):
    blocks = list(functions(code))
    assert [block.symbol for block in blocks] == symbols
    assert " ".join(block.text for block in blocks).split() == code.split()
    assert all(code.split("\n")[block.line - 1] == block.text.split("\n")[0] for block in blocks)


@given(
    st.lists(
        st.tuples(st.text("ab. \n图", max_size=40), st.integers(1, 60), st.sampled_from(["text", "heading", "code"])),
        max_size=8,
    )
)
def test_cutting_loses_and_doubles_nothing(parts):
    blocks = [Block(text * times, kind, level=1) for text, times, kind in parts]
    found = list(chunk_blocks(blocks, "a"))
    assert "".join("".join(one.text for one in found).split()) == "".join("".join(one.text for one in blocks).split())
    assert all(len(one.text.encode()) < 1300 for one in found)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Quiz me on chapter three", ["chapter three"]),
        ("see p. 212 and exercise 4.12", ["page 212", "exercise 4.12"]),
        ("pages 3-5, the second slide", ["slide 2", "page 3–5"]),
        ("第三章讲什么", ["chapter 3"]),
        ("что на странице 5 и в главе 2?", ["page 5", "chapter 2"]),
        ("resume la pagina 7 del capitulo 1", ["page 7", "chapter 1"]),
        ("page xii", ["page xii"]),
        ("the part I liked is on a page in the book", []),
        ("I'll book a table", []),
    ],
)
def test_places_are_found_in_a_question(text, names):
    assert [one.name for one in places_in(text)[0]] == names


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b"", "empty"),
        ("a.txt", b" \r\n", "empty"),
        ("a.bin", bytes(range(256)) * 9, "kind that cannot"),
        ("a.pdf", pdf(["x"], password="secret"), "password"),
        ("a.pdf", pdf(["x"] * 9)[:1500], "cut off"),
        ("a.xlsx", workbook([["x"]])[:2000], "cut off"),
        ("a.docx", zipped({"word/document.xml": "<w"}), "damaged"),
        ("a.json", b'{"a": [1, 2', "cut off"),
        ("a.rtf", rb"{\rtf1 abc", "cut off"),
        ("a.zip", zipped({"a": "b"}), "archive"),
        ("a.doc", b"\xd0\xcf\x11\xe0" + bytes(600), "old Office"),
        ("a.png", b"\x89PNG\r\n\x1a\n", "damaged picture"),
        ("a.epub", epub("x", more={"META-INF/encryption.xml": '<e><CipherReference URI="b/p%200.xhtml"/></e>'}), "DRM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(read, name, data, cause):
    with pytest.raises(CoterieError, match=cause):
        read(name, data)


@pytest.mark.parametrize(
    ("limit", "data", "refusal"),
    [
        ("PAGES", pdf(["x"] * 4), "4 pages, and the limit is 3"),
        ("UNPACKED_BYTES", epub("x"), "Unpacked"),
        ("TEXT_BYTES", b"abcd", "of text"),
    ],
    ids=["pages", "unpacked", "text"],
)
def test_a_file_past_a_limit_is_refused(read, monkeypatch, limit, data, refusal):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(CoterieError, match=refusal):
        read("a", data)


def test_printed_page_numbers_count_where_none_are_declared(read):
    pages = ["Title", "Preface", *(f"Text {word}.\n{n}" for n, word in enumerate("abcdef", 1))]
    assert read("b.pdf", pdf(pages))[1:4] == [
        ("page 2 of the file", "Preface"),
        ("page 1", "Text a."),
        ("page 2", "Text b."),
    ]


@pytest.mark.parametrize(
    "function",
    [
        "static int\nadd(int a)\n{\n    return a;\n}",
        "int add(int a) {\n    a++;\n#ifdef X\n    a--;\n#endif\n    goto out;\nout:\n    return a;\n}",
        "int add(int a) { return a; }",
        "CREATE FUNCTION add(a int)\nRETURNS int AS $$\nSELECT a;\n$$ LANGUAGE sql;",
        "def add(a):\n    a += 1\n# a -= 1\n    return a",
    ],
)
def test_a_function_stays_whole_however_it_is_laid_out(function):
    assert [(one.symbol, one.text) for one in functions(f"{function}\n\nx = 1")] == [("add", function), ("", "x = 1")]


@pytest.mark.parametrize(
    ("top", "header"),
    [("Report,Stock\nBy,Sam\n\nitem,count", "item | count"), ("By:,Sam\nitem,count", "item | count")],
)
def test_rows_of_key_and_value_are_no_header(read, top, header):
    assert read("a.csv", top + "\nbolts,4" * 200)[-1][1].startswith(f"{header}\nbolts")


def test_what_programs_leave_at_the_edges(read):
    import docx

    (letter := docx.Document()).add_paragraph("Body.")
    letter.sections[0].header.paragraphs[0].text = "Draft 7"
    assert read("a.docx", saved(letter))[0][1] == "Draft 7\nBody."
    assert read("a.xlsx", workbook([["a", "twice"], [2, "=A2*2"]]))[0][1] == "a | twice\n2 | =A2*2"
    assert read("a.md", "Each begins\n%PDF-1.7")[0][1] == "Each begins\n%PDF-1.7"
    assert read("a.log", "\x1b[31mfailed\x1b[0m")[0][1] == "failed"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("page 1,024", ["page 1024"]),
        ("chapter twenty-one", ["chapter 21"]),
        ('File "a.py", line 3, in main', []),
        ("book 2 tickets", []),
    ],
)
def test_places_as_people_write_them(text, names):
    assert [one.name for one in places_in(text)[0]] == names


@pytest.mark.parametrize("name", ["notes.txt", "notes"])
@pytest.mark.parametrize(
    "text",
    [
        "The ftyp box comes first.",
        "The ftypavif brand is AVIF's.",
        "GIF89a is the later version.",
        "fLaC marks a stream.",
        "RIFF or WAVE? Both.",
        "RIFF in WEBP too.",
        "%PDF-1.7 is the header.",
        r"{\rtf1\ansi is how they begin.",
        '{"ok": true} is what it answers.',
        "<html> is the root.",
        "From: Jo\nTo: Al\nDate: Monday\nPresent: Bo",
    ],
)
def test_a_text_that_begins_like_another_kind_of_file_is_read(read, name, text):
    assert read(name, text)[0][1] == text


def test_a_code_page_can_begin_like_an_mp3(read):
    assert read("a.txt", "ясно, что завтра будет дождь".encode("cp1251"))[0][1] == "ясно, что завтра будет дождь"
