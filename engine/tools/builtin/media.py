"""What servers that make speech and pictures have in common."""

from collections.abc import Mapping
from typing import Any

from config.errors import CoterieError
from config.tools import PictureSettings, SpeechSettings
from engine.models.usage import Meter
from engine.tools.http import send
from engine.tools.tool import FILE_BYTES


async def order(meter: Meter, settings: SpeechSettings | PictureSettings, path: str, body: Mapping[str, Any]) -> bytes:
    """Send a request to the speech or picture server, and return the response's body.

    The request is counted first, so that neither parallel turns nor a crash can exceed the daily cap.
    """
    table, key = "speech" if isinstance(settings, SpeechSettings) else "pictures", settings.secret("api_key")
    count = await meter.count_made(table)
    if 0 < settings.per_day < count:
        raise CoterieError(f"{table}.per_day is used up until {meter.reset}.")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return await send(
        f"The server for {table}", "POST", f"{settings.base_url}{path}", headers=headers, body=body,
        most_bytes=FILE_BYTES * 4 // 3,
    )  # fmt: skip
