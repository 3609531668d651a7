"""Finding the place that a person means, such as "Portland, ME", with Open-Meteo's geocoder."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from config.errors import CoterieError
from engine.tools.http import get_json, unreadable
from engine.tools.tool import brief

OPEN_METEO = "Open-Meteo"

_MOST_RESULTS = 100
"""The most that the geocoder gives for one search."""
_MOST_REGION_WORDS = 5
_SUGGESTED = 5
_GENERIC_WORDS = {"the", "of", "and", "state", "province", "region", "county", "district"}
_INFORMAL_NAMES = {"GB": ("Britain", "Great Britain"), "US": ("America",), "NL": ("Holland",)}


@dataclass(frozen=True)
class Location:
    """A place that the geocoder has found."""

    name: str
    latitude: float
    longitude: float
    state: str
    """The largest division of its country, such as a state or a province."""
    districts: tuple[str, ...]
    """The smaller divisions that it is in, such as its county."""
    country: str
    country_code: str
    population: int
    postcodes: tuple[str, ...]

    @property
    def full_name(self) -> str:
        return ", ".join(dict.fromkeys(filter(None, (self.name, self.state, self.country or self.country_code))))


def _location(found: dict[str, Any]) -> Location:
    """Read one of the geocoder's results. It leaves out every field that is empty or zero."""
    return Location(
        found["name"], found.get("latitude", 0), found.get("longitude", 0), found.get("admin1", ""),
        tuple(found[key] for key in ("admin2", "admin3", "admin4") if key in found),
        found.get("country", ""), found.get("country_code", ""), found.get("population", 0),
        tuple(found.get("postcodes", ())),
    )  # fmt: skip


async def _search(url: str, name: str) -> list[Location]:
    answer = await get_json(OPEN_METEO, url, name=name, count=_MOST_RESULTS)
    if answer.get("error"):
        raise unreadable(OPEN_METEO)
    return [_location(found) for found in answer.get("results") or ()]


def _words(name: str) -> list[str]:
    """Split a name into words without case, accents and dots. Postcodes and words such as "county" are left out."""
    bare = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    words = re.findall(r"\w+", bare.casefold().replace(".", ""))
    return [word for word in words if word not in _GENERIC_WORDS and not re.search(r"\d", word)]


def _spellings(*names: str) -> set[str]:
    """Return each name as it is compared, and the initials of those with several words, such as "uk" and "nsw"."""
    split = [_words(name) for name in names]
    initials = {"".join(word[0] for word in words) for words in split if len(words) > 1}
    return ({" ".join(words) for words in split} | initials) - {""}


def _listed_country(location: Location) -> Any:
    """Return its country's entry in ISO 3166, by code or else by name. It is None for one that is not listed."""
    import pycountry

    return pycountry.countries.get(alpha_2=location.country_code) or pycountry.countries.get(name=location.country)


def _state_names(location: Location) -> set[str]:
    import pycountry

    own, code = _words(location.state), getattr(_listed_country(location), "alpha_2", "")
    divisions = pycountry.subdivisions.get(country_code=code) or ()  # type: ignore[no-untyped-call]
    codes = [one.code.partition("-")[2] for one in divisions if _words(one.name) == own]
    # Initials only stand in for a missing code: the list of codes has many states under another language's name.
    return {" ".join(own), *map(str.casefold, codes)} if codes else _spellings(location.state)


def _country_names(location: Location) -> set[str]:
    listed = _listed_country(location)
    code = getattr(listed, "alpha_2", location.country_code)
    formal = [getattr(listed, key, "") for key in ("alpha_3", "name", "common_name", "official_name")]
    formal += [name.partition(",")[0] for name in formal]  # "Korea, Republic of"
    usual = _spellings(location.country, code, *_INFORMAL_NAMES.get(code, ()))
    return usual | {" ".join(_words(name)) for name in formal}


def _loose_names(location: Location, region: str) -> set[str]:
    """Return single words of its districts ("Greater London"), and its state as the region may shorten it ("Calif")."""
    import pycountry

    shortened = {
        word
        for word in _words(region)
        if len(word) >= 3 and " ".join(_words(location.state)).startswith(word)
        if not pycountry.countries.get(name=word)  # India is not short for Indiana
    }
    return shortened | {word for district in location.districts for word in _words(district)}


def _consists_of(words: Sequence[str], names: Collection[str]) -> bool:
    """Return True if the words are some of these names one after another, as "maine usa" is."""
    ends = {0}
    for end in range(1, len(words) + 1):
        if any(" ".join(words[start:end]) in names for start in ends):
            ends.add(end)
    return len(words) in ends


def _within(found: Sequence[Location], region: str, *, loosely: bool = False) -> Location | None:
    """Return the best of these locations that lies in the region."""
    words, fitting = _words(region), []
    for location in found:
        names = _state_names(location) | _country_names(location)
        names |= {" ".join(_words(district)) for district in location.districts}
        if _consists_of(words, names | _loose_names(location, region) if loosely else names):
            fitting.append(location)
    fitting = [one for one in fitting if set(region.replace(",", " ").split()) & set(one.postcodes)] or fitting
    # CA is California before it is Canada, unless all that California has by that name is uninhabited.
    return min(fitting, key=lambda one: not (one.population and " ".join(words) in _state_names(one)), default=None)


async def _in_region(url: str, found: Sequence[Location], name: str, region: str) -> Location | None:
    if location := _within(found, region):
        return location
    # The geocoder can filter by a region too. It knows more spellings, and reaches past the first hundred results.
    # An older copy ignores the region, so an answer that is no narrower proves nothing.
    narrowed = await _search(url, f"{name}, {region}")
    if narrowed and narrowed != found and (location := _within(narrowed, region.partition(",")[2])):
        return location
    return _within(found, region, loosely=True)


def _splits(place: str) -> Iterator[tuple[str, str]]:
    """Yield the ways to read words with no comma as a name and a region, the longest name first."""
    words = place.split()
    for count in range(1, min(len(words), _MOST_REGION_WORDS + 1)):
        name, region = " ".join(words[:-count]), " ".join(words[-count:])
        if _words(region):
            yield name, region


async def find_place(url: str, place: str) -> Location:
    """Return the location meant by a town's name, which may be followed by its county, state or country.

    A town of that name in another region is never taken in its place: the error lists those that there are.
    """
    name, _, region = (part.strip() for part in place.partition(","))
    found = await _search(url, name)
    if found and region:
        if location := await _in_region(url, found, name, region):
            return location
        raise _no_match(name, region, found)
    if found and _words(found[0].name) == _words(name):
        return found[0]
    missing = CoterieError(f"No place is called {brief(place)}.")
    for town, rest in _splits(name):
        rest, namesakes = ", ".join(filter(None, (rest, region))), await _search(url, town)
        # If the whole was found, as "New York City" is, only a plain match of its end is reason to split it.
        if found and (location := _within(namesakes, rest)):
            return location
        if namesakes and not found:
            if location := await _in_region(url, namesakes, town, rest):
                return location
            missing = _no_match(town, rest, namesakes)
    if not found:
        raise missing
    return found[0]


def _no_match(name: str, region: str, found: Sequence[Location]) -> CoterieError:
    others = "; ".join(list(dict.fromkeys(one.full_name for one in found))[:_SUGGESTED])
    return CoterieError(f"No {brief(name)} was found in a region called {brief(region)}. There is {others}.")
