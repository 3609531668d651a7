"""Calendar files as programs write them, and importing one again."""

from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from config.errors import CoterieError
from engine.tools.builtin.reminders.calendar import read_calendar

NOW = datetime(2026, 3, 25, 10, 30, tzinfo=ZoneInfo("UTC"))


def ics(*events, head=""):
    body = "".join(f"BEGIN:VEVENT\n{one}\nEND:VEVENT\n" for one in events)
    return f"BEGIN:VCALENDAR\n{head}{body}END:VCALENDAR\n".replace("\n", "\r\n").encode()


def times(event, head=""):
    """Return the next three times in UTC, or else the cause."""
    calendar = read_calendar(ics(f"SUMMARY:Choir\n{event}", head=head), NOW)
    found = sorted(
        time for one in calendar.events for time in islice(one.schedule.times(NOW.tzinfo, NOW.timestamp()), 3)
    )
    return ", ".join([*(f"{time:%m-%d %H:%M}" for time in found[:3]), *calendar.unread])


def zone(name, offset):
    rule = f"BEGIN:STANDARD\nDTSTART:16010101T000000\nTZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}\nEND:STANDARD\n"
    return f"BEGIN:VTIMEZONE\nTZID:{name}\n{rule}END:VTIMEZONE\n"


@pytest.mark.parametrize("fold", [b"\r\n ", b"\n\t"])
def test_a_line_may_be_folded_inside_a_character(fold):
    data = ics("SUMMARY:Kraków, Łódź\nDTSTART:20260701T100000").replace(b"\xc3\xb3", b"\xc3" + fold + b"\xb3")
    assert [one.text for one in read_calendar(data, NOW).events] == ["Kraków, Łódź"]
    with pytest.raises(CoterieError, match="Line 6: this is not valid UTF-8"):
        read_calendar(data.replace(b"DTSTART", b"\xe9"), NOW)


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("PST", "17:00"),
        ("EST", "14:00"),
        ("Pacific Standard Time", "17:00"),
        ("US/Pacific", "17:00"),
        ("america/los angeles", "17:00"),
        ("/mozilla.org/20050126_1/Europe/Berlin", "08:00"),
        ("GMT+2", "08:00"),
        ("Etc/GMT+2", "12:00"),
        ("UTC-03:30", "13:30"),
        ('"UTC+05:30"', "04:30"),
    ],
)
@pytest.mark.filterwarnings("ignore:Timezone")
def test_a_zone_that_the_file_does_not_define(name, time):
    assert times(f"DTSTART;TZID={name}:20260701T100000") == f"07-01 {time}"


@pytest.mark.parametrize("name", ["CST", "IST", "Office time"])
def test_an_event_in_an_unknown_zone_is_named(name):
    cause = f'Choir (its time zone "{name}" is unknown or ambiguous)'
    assert times(f"DTSTART;TZID={name}:20260701T100000") == cause
    assert times(f"DTSTART:20260701T100000Z\nRRULE:FREQ=DAILY\nEXDATE;TZID={name}:20260702T100000") == cause
    assert times("DTSTART:20260701T100000", f"X-WR-TIMEZONE:{name}\n") == cause


def test_the_calendars_own_zone_holds_where_an_event_states_none():
    head = "X-WR-TIMEZONE:Europe/Paris\n"
    assert times("DTSTART:20260701T100000", head) == "07-01 08:00"
    assert times("DTSTART:20260701T100000Z", head) == "07-01 10:00"
    assert times("DTSTART;VALUE=DATE:20260701", head) == "07-01 09:00"
    assert times("DTSTART:20260327T100000Z\nRRULE:FREQ=WEEKLY;COUNT=2", head) == "03-27 10:00, 04-03 09:00"


def test_each_file_uses_its_own_definition_of_a_zone():
    event = "DTSTART;TZID=Customized Time Zone:20260701T100000"
    assert times(event, zone("Customized Time Zone", "+0900")) == "07-01 01:00"
    assert times(event, zone("Customized Time Zone", "-0500")) == "07-01 15:00"
    assert times(event, zone("Customized Time Zone", "+0117")) == "07-01 08:43"
    assert "unknown" in times(event)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("FREQ=DAILY;BYHOUR=10;BYMINUTE=0", "07-01 10:00, 07-02 10:00, 07-03 10:00"),
        ("FREQ=WEEKLY;BYDAY=TH;BYHOUR=9,17;BYMINUTE=30;BYSECOND=0", "07-02 09:30, 07-02 17:30, 07-09 09:30"),
        ("FREQ=DAILY;BYHOUR=9,17\nEXDATE;VALUE=DATE:20260702", "07-01 17:00, 07-03 09:00, 07-03 17:00"),
        ("FREQ=MINUTELY;BYMINUTE=0,30", "07-01 10:00, 07-01 10:30, 07-01 11:00"),
        ("FREQ=DAILY;BYMONTHDAY=1,15", "07-01 10:00, 07-15 10:00, 08-01 10:00"),
        ("FREQ=WEEKLY;BYDAY=TH,FR;BYSETPOS=-1", "07-03 10:00, 07-10 10:00, 07-17 10:00"),
        ("FREQ=WEEKLY;BYDAY=WE, TH;UNTIL=20260707;", "07-01 10:00, 07-02 10:00"),
        ("freq=monthly;RSCALE=GREGORIAN;X-OWN=1;count=2", "07-01 10:00, 08-01 10:00"),
        ("FREQ=YEARLY;COUNT=1\nRDATE;VALUE=PERIOD:20260801T120000Z/PT1H", "07-01 10:00, 08-01 12:00"),
        ("FREQ=WEEKLY;BYDAY=WE\nRRULE:FREQ=WEEKLY;BYDAY=FR", "07-01 10:00, 07-03 10:00, 07-08 10:00"),
        ("FREQ=DAILY;BYMINUTE=0,1", "Choir (it repeats more often than every 5 minutes)"),
        ("FREQ=MONTHLY;BYMONTH=2;BYMONTHDAY=30", "Choir (its repeat rule fits no day)"),
        ("FREQ=DAILY\nEXRULE:FREQ=WEEKLY", "Choir (it has an EXRULE, which iCalendar has dropped)"),
    ],
)
def test_repeat_rules(rule, expected):
    assert times(f"DTSTART:20260701T100000Z\nRRULE:{rule}") == expected


async def imported(world, name, *words, head="", uids=True):
    """Import a calendar with an event for each word, and return the reply and the reminders that there are now."""
    events = [f"UID:{word}\n" * uids + f"SUMMARY:{word}\nDTSTART:20300701T100000Z" for word in words]
    reply = (await world.upload(name, ics(*events, head=head), "/calendar import", channel="dm-sam"))[-1]
    listed = (await world.say("/remind", channel="dm-sam"))[0]
    return reply, {word for word in ("choir", "fair", "vet", "gym") if word in listed}


@pytest.mark.parametrize(("again", "uids"), [("a.ics", True), ("later.ics", True), ("a (1).ics", False)])
async def test_an_event_that_has_left_the_calendar_goes(world, again, uids):
    await world.say("/remind tomorrow at 9 gym", channel="dm-sam")
    await imported(world, "a.ics", "choir", "fair", uids=uids)
    reply, left = await imported(world, again, "choir", uids=uids)
    assert "Removed 1 that the calendar no longer has: fair." in reply
    assert left == {"choir", "gym"}
    assert (await imported(world, again, uids=uids))[1] == {"gym"}


async def test_another_calendar_or_an_invitation_removes_nothing(world):
    await imported(world, "basic.ics", "choir", "fair")
    assert (await imported(world, "basic.ics", "vet"))[1] == {"choir", "fair", "vet"}
    assert (await imported(world, "basic.ics", "choir", head="METHOD:REQUEST\n"))[1] == {"choir", "fair", "vet"}
    assert (await imported(world, "basic.ics", "fair"))[1] == {"fair", "vet"}
    assert (await imported(world, "basic.ics", "fair", "gym", head="X-WR-CALNAME:Club\n"))[1] == {"fair", "vet", "gym"}
