"""Which town is meant. The geocoder here answers in the form that Open-Meteo documents, with invented figures."""

import pytest

from config.errors import CoterieError
from engine.tools.builtin.geocoding import find_place
from tests.support.site import run_site

COUNTRIES = {
    "US": "United States", "CA": "Canada", "GB": "United Kingdom", "AU": "Australia", "FR": "France",
    "DE": "Germany", "KR": "South Korea", "BR": "Brazil", "CO": "Colombia",
}  # fmt: skip
TOWNS = [
    ("Portland", "Oregon", "US", {}),
    ("Portland", "Maine", "US", {"admin2": "Cumberland", "postcodes": ["04101"]}),
    ("Portland", "Victoria", "AU", {}),
    ("Portland", "Indiana", "US", {}),
    ("Portland", "New South Wales", "AU", {}),
    ("Paris", "Île-de-France", "FR", {}),
    ("Paris", "Texas", "US", {}),
    ("London", "England", "GB", {}),
    ("London", "Ontario", "CA", {}),
    ("London", "California", "US", {"population": 0}),
    ("Cambridge", "Massachusetts", "US", {}),
    ("Cambridge", "England", "GB", {"admin2": "Cambridgeshire"}),
    ("Richmond", "British Columbia", "CA", {}),
    ("Richmond", "California", "US", {}),
    ("Richmond", "England", "GB", {"admin2": "Greater London"}),
    ("Charleston", "West Virginia", "US", {}),
    ("Salt Lake City", "Utah", "US", {}),
    ("New York", "New York", "US", {}),
    ("Santo André", "São Paulo", "BR", {}),
    ("Gwangju", "Gyeonggi-do", "KR", {}),
    ("Neustadt", "Hesse", "DE", {}),
    ("Neustadt", "Bavaria", "DE", {}),
]


@pytest.fixture
async def geocoder():
    """Like an older copy of Open-Meteo's, it ignores a region after a comma, unless that is in its `regions`."""

    async def search(request):
        name, _, region = request.query["name"].partition(", ")
        found = [
            {"name": town, "admin1": state, "country": COUNTRIES[code], "country_code": code, "population": 900} | more
            for town, state, code, more in TOWNS
            if town.lower().startswith(name.lower()) and site.regions.get(region, state) == state
        ]
        return {"results": found} if found else {}

    async with run_site() as site:
        site.pages["/"], site.regions = search, {}
        yield site


@pytest.mark.parametrize(
    ("asked", "state"),
    [
        ("Portland", "Oregon"),
        ("Portland, ME", "Maine"),
        ("Portland Maine", "Maine"),
        ("portland me usa", "Maine"),
        ("Portland, ME 04101, U.S.", "Maine"),
        ("Portland, 04101", "Maine"),
        ("Portland, Cumberland County", "Maine"),
        ("Portland, IN", "Indiana"),
        ("Portland, AUS", "Victoria"),
        ("Portland NSW", "New South Wales"),
        ("Portland New South Wales, Australia", "New South Wales"),
        ("Paris, TX", "Texas"),
        ("Paris, United States of America", "Texas"),
        ("Paris, Ile de France", "Île-de-France"),
        ("London, ON", "Ontario"),
        ("London, Ont.", "Ontario"),
        ("London, CA", "Ontario"),
        ("Richmond, CA", "California"),
        ("Richmond, B.C.", "British Columbia"),
        ("Richmond, London", "England"),
        ("Cambridge, UK", "England"),
        ("Cambridge, Great Britain", "England"),
        ("Cambridge, Mass.", "Massachusetts"),
        ("Salt Lake City", "Utah"),
        ("Salt Lake City UT", "Utah"),
        ("New York NY", "New York"),
        ("Santo André, SP", "São Paulo"),
        ("Gwangju, Korea", "Gyeonggi-do"),
    ],
)
async def test_a_region_chooses_among_towns_of_one_name(geocoder, asked, state):
    assert (await find_place(geocoder.url, asked)).state == state


@pytest.mark.parametrize(
    "asked", ["Portland, TX", "Portland Texas", "Portland, India", "Paris, TX, France", "Charleston, Virginia"]
)
async def test_no_other_town_is_taken_for_one_that_its_region_lacks(geocoder, asked):
    with pytest.raises(CoterieError, match=r"was found in a region called .*\. There is \w+, "):
        await find_place(geocoder.url, asked)


async def test_a_region_that_only_the_geocoder_knows_is_left_to_it(geocoder):
    geocoder.regions["Bayern"] = "Bavaria"
    assert (await find_place(geocoder.url, "Neustadt, Bayern")).full_name == "Neustadt, Bavaria, Germany"
