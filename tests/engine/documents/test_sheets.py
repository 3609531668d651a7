"""Cells read as the spreadsheet shows them, and rows of separated text stay rows."""

import csv
import io
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from engine.documents.blocks import Source, row_text
from engine.documents.formats import separated
from tests.support.documents import passages, saved

CELLS = [
    (7, "G/標準", "7"),
    (date(2026, 3, 4), '[$-411]ggge"年"m"月"d"日"', "2026-03-04"),
    (15, r"0\%", "15%"),
    (15, '0"%"', "15%"),
    (0.125, "0.0%_)", "12.5%"),
    (0.07, "0%", "7%"),
    (5, "[$R$-416]", "R$5"),
    (5, r"[$R$-416]\ #,##0.00", "R$ 5.00"),
    (1234.5, r"#,##0.00\ [$zł-415]", "1,234.50 zł"),
    (-5, r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)', "$(5.00)"),
    (5, openpyxl.styles.numbers.BUILTIN_FORMATS[44], "$5.00"),
    (12.5, '0.0" kg"', "12.5 kg"),
    (12.5, 'General" days"', "12.5 days"),
    (120.5, "0.0 km", "120.5 km"),
    (1234567, '0.0,,"M"', "1.2M"),
    (1.5, "# ?/?", "1 1/2"),
    (12345.678, "0.00E+00", "1.23E+04"),
    (501, "00000", "00501"),
    (5551234567, "(###) ###-####", "(555) 123-4567"),
    (123456789012345, "General", "123456789012345"),
    (0.1 + 0.2, "General", "0.3"),
    ("007", "0.00", "007"),
    (timedelta(hours=37.5), "[h]:mm", "37:30"),
    (37.5 / 24, "[h]:mm:ss", "37:30:00"),
    (timedelta(minutes=90), "[mm]:ss", "90:00"),
    (time(0, 1, 5, 300000), "mm:ss.0", "01:05.3"),
    (time(14, 30), "h:mm AM/PM", "2:30 PM"),
    (date(2026, 3, 4), "mmm-yy", "Mar-26"),
    (date(2026, 3, 4), "d mmmm yyyy", "4 March 2026"),
    (date(2026, 3, 4), "mm-dd-yy", "2026-03-04"),
    (date(2026, 3, 4), r"dd\.mm\.yyyy", "2026-03-04"),
    (datetime.fromisoformat("2026-03-04 14:30"), "d/m/yy h:mm", "2026-03-04 14:30"),
]


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH], ids=["1900", "1904"])
def test_a_cell_reads_as_the_spreadsheet_shows_it(tmp_path, epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    for number, (value, code, _) in enumerate(CELLS, 1):
        book.active.cell(number, 1, value).number_format = code
    found = "\n".join(one["text"] for one in passages(tmp_path, "a.xlsx", saved(book)))
    assert found.split("\n") == [text for *_, text in CELLS]


def rows(text):
    return [block.text for block in separated.read(Source("a.csv", io.BytesIO(text.encode())))]


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("later", ["plain", 'pipe 5"', '"Odd" Al', '"Other'])
def test_a_stray_quote_joins_no_rows(separator, later):
    table = [["id", "title", "n"], ["1", '"Weird', "5"], ["2", "fine", "6"], ["3", later, "7"], ["4", "last", '"8']]
    assert rows("\n".join(map(separator.join, table))) == [" | ".join(row) for row in table]


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ('1,"Dear Sam, hi\nBest, Jo",x', "1 | Dear Sam, hi Best, Jo | x"),
        ('1, "two\nlines" , "x"', "1 | two lines | x"),
        ('1,"he said ""hi"" , then left",x', '1 | he said "hi" , then left | x'),
        ('1,"Weird,"a, b"', '1 | "Weird | a, b'),
    ],
)
def test_quoted_cells_still_hold_separators_and_line_ends(line, row):
    assert rows(f"id,text,n\n{line}\n2,b,c") == ["id | text | n", row, "2 | b | c"]


@given(st.lists(st.lists(st.sampled_from(["a", '5"', '"x', "b, c", "d\ne", '"f",\n"g"']), min_size=3, max_size=3)))
def test_what_a_csv_writer_wrote_reads_back(table):
    csv.writer(out := io.StringIO()).writerows(table := [["one", "two", "three"], *table])
    assert rows(f"sep=,\n{out.getvalue()}") == [row_text(row) for row in table]


def test_a_short_row_between_two_stray_quotes_stays_a_row():
    assert rows('a\tb\tc\n1\t"Weird\t5\n2\tfine\n3\t12"\t4')[1:] == ['1 | "Weird | 5', "2 | fine", '3 | 12" | 4']
