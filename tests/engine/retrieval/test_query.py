"""What is made of a query before anything is searched."""

from datetime import UTC, datetime

import pytest

from engine.memory.keywords import keywords_in
from engine.retrieval.query import Query, parse_query


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Where does Lee live?", False),
        ("Where did Lee live?", True),
        ("¿Dónde vivía Lee antes?", True),
        ("Где раньше жил Ли?", True),
        ("李以前住在哪里？", True),
    ],
)
async def test_replaced_facts_are_within_reach_in_any_language(world, text, expected):
    keywords = await keywords_in(world.app.db, await world.scope())
    assert (await parse_query(Query(text, datetime.now(UTC)), keywords)).asks_of_the_past == expected
