"""The weather, from Open-Meteo."""

from datetime import date
from functools import partial
from typing import Any

from config.tools import ToolSettings
from engine.language.en import tool_cues
from engine.language.en.times import read_days
from engine.tools.builtin.geocoding import OPEN_METEO, find_place
from engine.tools.catalog import ToolParts
from engine.tools.http import get_json, unreadable
from engine.tools.tool import Result, Tool, ToolContext, brief, parameters

_SKIES = {
    0: "clear", 1: "mainly clear", 2: "partly cloudy", 3: "overcast", 45: "fog", 51: "drizzle", 56: "freezing drizzle",
    61: "light rain", 63: "rain", 65: "heavy rain", 66: "freezing rain", 71: "light snow", 73: "snow",
    75: "heavy snow", 77: "snow grains", 80: "showers", 85: "snow showers", 95: "thunderstorms",
}  # fmt: skip
"""Descriptions of the weather, each under the first WMO code of its range."""
_DAILY = "weather_code", "temperature_2m_min", "temperature_2m_max", "precipitation_probability_max"


def _sky(code: int) -> str:
    return _SKIES[max(first for first in _SKIES if first <= code)]


async def _weather(settings: ToolSettings, context: ToolContext, place: str) -> Result:
    try:
        spot = await find_place(settings.geocoding_url, place)
        units = {"temperature_unit": "fahrenheit", "wind_speed_unit": "mph"} if settings.fahrenheit else {}
        answer = await get_json(
            OPEN_METEO, settings.forecast_url, latitude=spot.latitude, longitude=spot.longitude, timezone="auto",
            current="temperature_2m,weather_code,wind_speed_10m", daily=",".join(_DAILY), forecast_days=14, **units,
        )  # fmt: skip
        text = "\n".join([spot.full_name, *_forecast(answer, context.text, settings)])
    except (LookupError, TypeError, ValueError):
        raise unreadable(OPEN_METEO) from None
    return Result(text, f"checked the weather in {brief(spot.full_name)} (by Open-Meteo.com).")


def _forecast(answer: dict[str, Any], asked: str, settings: ToolSettings) -> list[str]:
    """Return forecast lines for only the days that were asked about, since a small model picks the wrong row."""
    degrees, speed = ("°F", "mph") if settings.fahrenheit else ("°C", "km/h")
    now, days = answer["current"], [date.fromisoformat(day) for day in answer["daily"]["time"]]
    spans = read_days(asked, days[0])[0]
    wanted = [day for day in days if any(span.first <= day <= span.last for span in spans)]
    lines = [] if wanted or not spans else ["There is no forecast for that day."]
    wanted = wanted or days[: 7 if "week" in asked.lower() else 3]
    if days[0] in wanted:
        wind = f"wind {now['wind_speed_10m']:.0f} {speed}"
        lines.append(f"Now: {now['temperature_2m']:.0f}{degrees}, {_sky(now['weather_code'])}, {wind}.")
    for day, code, low, high, chance in zip(days, *(answer["daily"][key] for key in _DAILY), strict=True):
        called = {0: "Today", 1: "Tomorrow"}.get((day - days[0]).days, f"{day:%A} {day.day}")
        if day in wanted and None in (code, low, high):
            lines.append(f"{called}: there is no forecast.")
        elif day in wanted:
            rain = "" if chance is None else f", {chance}% chance of rain or snow"
            lines.append(f"{called}: {_sky(code)}, {low:.0f} to {high:.0f}{degrees}{rain}.")
    return lines


def _weather_tool(settings: ToolSettings) -> Tool:
    return Tool(
        "get_weather",
        "Get the weather and the forecast for a town.",
        parameters({"place": "A town, with its region or country after a comma if that is given."}),
        partial(_weather, settings),
        cue=tool_cues.GET_WEATHER,
        likes=("what is the weather like there today?", "will it rain tomorrow?", "do I need a coat this weekend?"),
        examples=[("is it cold in Tromso?", {"place": "Tromso"})],
    )


def tools(parts: ToolParts) -> list[Tool]:
    """Return the tool that gets the weather."""
    return [_weather_tool(parts.settings.tools)]
