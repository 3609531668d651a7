"""Keyword filters for reads, so that a caller says what it wants and only the table's module writes SQL."""

import json
from collections.abc import Collection, Mapping


def matching(conditions: Mapping[str, str], filters: Mapping[str, object]) -> tuple[str, dict[str, object]]:
    """Return the SQL condition that holds when all the `filters` do, and the values to bind to it.

    `conditions` has the SQL of each filter by name. A collection is bound as a JSON array, for `json_each`.
    """
    values = {
        name: json.dumps(list(value)) if isinstance(value, Collection) and not isinstance(value, str) else value
        for name, value in filters.items()
    }
    return " AND ".join(conditions[name] for name in filters) or "1", values
