from datetime import date

import pytest

from engine.language.dates import read_foreign_days, with_dates_explained
from engine.language.stems import marked_language, query_stems, stem_terms

MONDAY = date(2025, 3, 17)


@pytest.mark.parametrize(
    ("code", "said", "asked"),
    [
        ("ru", "Запасной ключ лежит в гараже", "гараж"),
        ("ar", "المفتاح الاحتياطي في المرآب تحت الصندوق", "مفتاح"),
        ("ar", "اشتريت الخبز والحليب من السوق", "حليب"),
        ("he", "המפתח הרזרבי נמצא במחסן", "מפתח"),
        ("he", "המפתח הרזרבי נמצא במחסן", "המחסן"),
        ("de", "Ich habe die Schlüssel bei den Kindern gelassen", "Kind"),
        ("es", "Dejé las llaves en casa de los vecinos", "vecino"),
        ("fi", "Vara-avain on autotallissa hyllyn alla", "autotalli"),
    ],
)
def test_a_word_is_found_by_another_of_its_forms(code, said, asked):
    stored = stem_terms(said)
    assert marked_language(f" {' '.join(stored)} ") == code
    [stems] = query_stems(asked, [code]).values()
    assert stems.intersection(stored)


@pytest.mark.parametrize("text", ["I left the keys with the neighbours", "", "12:30 👍", "the café is shut"])
def test_english_gets_no_further_terms(text):
    assert stem_terms(text) == []


@pytest.mark.parametrize(
    ("code", "text", "explained"),
    [
        (None, "I fell off my bike yesterday", "I fell off my bike yesterday [16 March 2025]"),
        (None, "he was born on Sunday", "he was born on Sunday [16 March 2025]"),
        (None, "the race is in June", "the race is in June"),
        ("de", "Ich war gestern beim Arzt", "Ich war gestern [2025-03-16] beim Arzt"),
        ("de", "Guten Morgen, ich warte seit 2 Stunden", "Guten Morgen, ich warte seit 2 Stunden"),
        ("de", "Das war vor 3 Tagen", "Das war vor 3 Tagen [2025-03-14]"),
        ("ru", "Я вчера купил велосипед", "Я вчера [2025-03-16] купил велосипед"),
        ("fr", "Je suis arrivé hier à Lyon", "Je suis arrivé hier [2025-03-16] à Lyon"),
    ],
)
def test_relative_dates_are_worked_out(code, text, explained):
    assert with_dates_explained(text, MONDAY, code) == explained


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("de", "Meine Tochter ist 5 Jahre alt"),
        ("de", "Ich wohne seit 3 Jahren in Berlin"),
        ("de", "gestern und vorgestern"),
        ("ru", "Мне 30 лет"),
        ("ru", "Отпуск длится 2 недели"),
        ("es", "Mi hija tiene 5 años"),
        (None, "see https://example.org/today/plan and `date -d yesterday`"),
    ],
)
def test_an_age_a_length_of_time_or_an_address_is_left_alone(code, text):
    assert with_dates_explained(text, MONDAY, code) == text


@pytest.mark.parametrize(
    ("code", "text", "day"),
    [
        ("es", "¿Qué dijo Ana ayer?", date(2025, 3, 16)),
        ("de", "Was war am 3. Februar los?", date(2025, 2, 3)),
        ("de", "Was war am Freitag?", date(2025, 3, 14)),
        ("ru", "Что было 5 марта?", date(2025, 3, 5)),
    ],
)
def test_a_question_names_its_day(code, text, day):
    assert read_foreign_days(text, MONDAY, code)[0][0][:2] == (day, day)


@pytest.mark.parametrize("text", ["vor 99999999999 Jahren", "((( . ,,", ""])
def test_an_impossible_date_is_no_date(text):
    assert read_foreign_days(text, MONDAY, "de")[0] == []
