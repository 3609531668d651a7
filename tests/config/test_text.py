"""Bytes become text in the same way for documents, configs, cards, calendars and histories."""

import pytest

from config.errors import CoterieError
from config.secrets import read_secrets
from config.text import decode, decode_with_notice
from tests.support.documents import passages

RUSSIAN = "Привет, это правила нашего клуба."


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Zażółć gęślą jaźń.", "cp1250"),
        ("name,city\nAnna,Wrocław\n", "cp1250"),
        ("Spotkanie w Łodzi odbędzie się w środę.", "iso8859-2"),
        ("Toplantı çarşamba günü İstanbul'da.", "cp1254"),
        ("Mañana es el cumpleaños de José.", "cp1252"),
        ("name,city\nAnna,Zürich\nBo,Köln\n", "cp1252"),
        ("Le café est très bon à Noël, déjà prêt.", "mac-roman"),
        ("こんにちは、世界のみなさん", "shift-jis"),
        ("こんにちは、世界のみなさん", "iso2022-jp"),
        ("a +AGEAYgBj- b ~{<:Ky2;S{#,NpJ)l6HK!#~}", "utf-8"),
    ],
    ids=lambda value: value[-12:],
)
def test_a_short_file_is_read_in_its_own_code_page(text, encoding):
    assert decode(text.encode(encoding), "a.txt") == text


@pytest.mark.parametrize("text", ["name,price\nTea,£3\n", "naïve résumé", "mögen: äöüß", "Il caffè è già pronto."])
def test_where_a_few_letters_fit_many_code_pages_the_guess_is_named(text):
    assert "If letters are wrong, save it as UTF-8" in decode_with_notice(text.encode("cp1252")).notice


@pytest.mark.parametrize("line", [RUSSIAN, "Spotkanie w Łodzi", "Très bon", "It’s plain", "我周末想去图书馆"])
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.html"])
def test_utf8_with_one_bad_byte_is_refused_with_its_line(tmp_path, name, line):
    with pytest.raises(CoterieError, match="Line 201: this is not valid UTF-8"):
        passages(tmp_path, name, f"{line}\r\n".encode() * 200 + b"caf\xe9\r\nend")


def test_a_declared_charset_settles_what_is_too_short_to_detect(tmp_path):
    page = '<html><meta charset="windows-1254"><p>Ayşe</p>'.encode("cp1254")
    assert passages(tmp_path, "a.html", page)[0]["text"] == "Ayşe"


async def test_whoever_uploads_a_file_is_told_of_a_guessed_encoding(world):
    assert "was read as Windows-1251" in (await world.upload("a.txt", RUSSIAN.encode("cp1251"), "/read"))[-1]


def test_the_homes_own_files_are_western_where_they_are_not_unicode(tmp_path):
    (tmp_path / "secrets.env").write_bytes('PASSWORD=España1\nKEY="abc"# the "prod"'.encode("cp1252"))
    assert read_secrets(tmp_path) == {"PASSWORD": "España1", "KEY": "abc"}


@pytest.mark.parametrize("declared", ["iso-8859-1", "us-ascii", "utf-8"])
def test_a_wrongly_declared_western_text_is_read_as_a_browser_would(declared):
    text = "It’s “nice” at the café, très bon."
    assert decode_with_notice(text.encode("cp1252"), declared).text == text
