from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.language.en.times import may_name_days, read_days
from engine.memory.keywords import stored_terms

WEDNESDAY = date(2026, 3, 4)


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("last Tuesday", ["2026-03-03"]),
        ("last Wednesday", ["2026-02-25"]),
        ("next Wednesday", ["2026-03-11"]),
        ("on Friday", ["2026-02-27", "2026-03-06"]),
        ("yesterday", ["2026-03-03"]),
        ("the day before yesterday", ["2026-03-02"]),
        ("last week", ["2026-02-23 2026-03-01"]),
        ("last weekend", ["2026-02-28 2026-03-01"]),
        ("last month", ["2026-02-01 2026-02-28"]),
        ("three days ago", ["2026-03-01"]),
        ("two weeks ago", ["2026-02-15 2026-02-21"]),
        ("in March", ["2026-03-01 2026-03-31"]),
        ("last March", ["2025-03-01 2025-03-31"]),
        ("in October", ["2025-10-01 2025-10-31"]),
        ("in May", ["2025-05-01 2025-05-31", "2026-05-01 2026-05-31"]),
        ("in December 2023", ["2023-12-01 2023-12-31"]),
        ("on October 13, 2023", ["2023-10-13"]),
        ("the 2nd of Feb", ["2026-02-02"]),
        ("on the 9th?", ["2026-02-09", "2026-03-09"]),
        ("2024-02-29", ["2024-02-29"]),
        ("in 2021", ["2021-01-01 2021-12-31"]),
        ("我昨天去了", ["2026-03-03"]),
        ("2025年7月9日", ["2025-07-09"]),
        ("May I march on? April's locker is 2021, and 31 February is no day on the 4th floor", []),
    ],
)
def test_days_are_read_against_the_date_of_writing(text, spans):
    days, _ = read_days(text, WEDNESDAY)
    assert [" ".join(dict.fromkeys(map(str, span))) for span in days] == spans
    assert may_name_days(stored_terms(text, "Sam", 1, 1)) or not spans


@given(st.lists(st.sampled_from(["last", "in", "may", "31", "0", "999", "years ago", "feb", "2000", "月", "-", "19"])))
def test_no_wording_gives_a_span_that_ends_before_it_starts(words):
    for glue in (" ", ""):
        assert all(span.first <= span.last for span in read_days(glue.join(words), WEDNESDAY)[0])
