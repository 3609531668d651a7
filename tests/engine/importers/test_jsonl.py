import json

import pytest

from config.errors import CoterieError
from tests.support.exports import read as read_export

NOON = 1741089600  # 4 March 2025, 12:00 UTC


def read(folder, time):
    line = {"id": 1, "channel": "c", "author": "a", "time": time, "text": "hi"}
    (folder / "file").write_text(json.dumps(line))
    return read_export(folder / "file", zone="Europe/Paris", now=NOON).messages[0].time


@pytest.mark.parametrize(
    "time", [NOON, str(NOON), NOON * 1000, f"{NOON}000", "2025-03-04T12:00:00Z", "2025-03-04 13:00", "20250304T120000Z"]
)
def test_the_forms_of_a_time(tmp_path, time):
    assert read(tmp_path, time) == NOON


@pytest.mark.parametrize("time", [20250304120000, 202503041200, "04/03/2025", 45720.5, 2025, True, None, "2062-03-04"])
def test_a_time_that_would_be_misread_is_refused(tmp_path, time):
    with pytest.raises(CoterieError, match='line 1: "time" is'):
        read(tmp_path, time)
