"""Reading times, ringing, and calendars."""

from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from config.errors import CoterieError
from engine.tools.builtin.reminders.calendar import read_calendar
from engine.tools.builtin.reminders.when import find_when, read_when
from tests.support.world import eventually

PARIS = ZoneInfo("Europe/Paris")
NOW = datetime(2026, 3, 25, 10, 30, tzinfo=PARIS)
"""A Wednesday. The clocks go forward on Sunday."""
ICS = """BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VEVENT
UID:a
SUMMARY:Café choir
DTSTART;TZID=America/New_York:20260105T180000
RRULE:FREQ=WEEKLY;UNTIL=20260421T000000Z
EXDATE;TZID=America/New_York:20260330T180000
BEGIN:VALARM
TRIGGER:-PT30M
END:VALARM
END:VEVENT
BEGIN:VEVENT
UID:a
RECURRENCE-ID;TZID=America/New_York:20260406T180000
SUMMARY:Choir\\, moved
DTSTART:20260407T100000Z
END:VEVENT
BEGIN:VEVENT
UID:b
SUMMARY:Fair
DTSTART;VALUE=DATE:20260501
END:VEVENT
BEGIN:VEVENT
UID:c
SUMMARY:Over
DTSTART:20250101T100000
END:VEVENT
BEGIN:VEVENT
UID:d
SUMMARY:Flood
DTSTART:20260501T100000
RRULE:FREQ=SECONDLY
END:VEVENT
END:VCALENDAR
"""


def times(schedule, count=3):
    return ", ".join(f"{time:%m-%d %H:%M}" for time in islice(schedule.times(PARIS, NOW.timestamp()), count))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Friday at 9", "03-27 09:00"), ("fri 9:15pm", "03-27 21:15"), ("Wednesday at 9", "04-01 09:00"),
        ("next Monday", "03-30 09:00"), ("at 9", "03-25 21:00"), ("at 5", "03-25 17:00"), ("at 09:00", "03-26 09:00"),
        ("tonight at 8", "03-25 20:00"), ("tomorrow evening", "03-26 19:00"), ("this afternoon", "03-25 15:00"),
        ("tomorrow at half past seven", "03-26 07:30"), ("at quarter to 3", "03-25 14:45"), ("at noon", "03-25 12:00"),
        ("12am", "03-26 00:00"), ("at 12", "03-25 12:00"), ("in 20 minutes", "03-25 10:50"), ("10m", "03-25 10:40"),
        ("in 1h30m", "03-25 12:00"), ("in an hour and a half", "03-25 12:00"), ("in half an hour", "03-25 11:00"),
        ("in 2 hours and 5 minutes", "03-25 12:35"), ("in a week", "04-01 10:30"), ("in 120 hours", "03-30 11:30"),
        ("in 2 days at 8am", "03-27 08:00"), ("3 May 18:30", "05-03 18:30"), ("on January 5th", "01-05 09:00"),
        ("on the 1st", "04-01 09:00"), ("2026-04-02T08:00Z", "04-02 10:00"), ("2026-04-02 at 8", "04-02 08:00"),
        ("every Monday at 8", "03-30 08:00, 04-06 08:00, 04-13 08:00"),
        ("every other Friday", "03-27 09:00, 04-10 09:00, 04-24 09:00"),
        ("weekdays at 7:30", "03-26 07:30, 03-27 07:30, 03-30 07:30"),
        ("every Tue and Thu at 6pm", "03-26 18:00, 03-31 18:00, 04-02 18:00"),
        ("every morning until Friday", "03-26 09:00, 03-27 09:00"),
        ("every 2 hours", "03-25 12:30, 03-25 14:30, 03-25 16:30"),
        ("every 2 days at 2:30am", "03-27 02:30, 03-29 03:30, 03-31 02:30"),
        ("the last day of every month", "03-31 09:00, 04-30 09:00, 05-31 09:00"),
        ("first Monday of the month", "04-06 09:00, 05-04 09:00, 06-01 09:00"),
        ("monthly on the 15th", "04-15 09:00, 05-15 09:00, 06-15 09:00"),
        ("on the 1st of every month", "04-01 09:00, 05-01 09:00, 06-01 09:00"),
        ("tmrw at 1730", "03-26 17:30"), ("next week on Tuesday", "03-31 09:00"), ("a week from Friday", "04-03 09:00"),
        ("2 days before 3 May", "05-01 09:00"), ("at seven thirty", "03-25 19:30"), ("at ten to six", "03-25 17:50"),
        ("in 1h30", "03-25 12:00"), ("tonight at 1", "03-26 01:00"), ("12/25", "12-25 09:00"),
        ("in twenty five minutes", "03-25 10:55"), ("in two and a half hours", "03-25 13:00"),
        ("everyday at 8", "03-26 08:00, 03-27 08:00, 03-28 08:00"),
        ("every day except Friday at 8", "03-26 08:00, 03-28 08:00, 03-29 08:00"),
        ("every Mon Wed Fri at 7", "03-27 07:00, 03-30 07:00, 04-01 07:00"),
        ("every last Friday", "03-27 09:00, 04-24 09:00, 05-29 09:00"),
        ("every Monday for 2 weeks", "03-30 09:00, 04-06 09:00"), ("every Monday until April", "03-30 09:00"),
        ("every month on the 31st", "03-31 09:00, 04-30 09:00, 05-31 09:00"),
        ("every 48 hours", "03-27 10:30, 03-29 11:30, 03-31 11:30"),
        ("every year on 14 May", "05-14 09:00, 05-14 09:00, 05-14 09:00"),
    ],
)  # fmt: skip
def test_times_as_people_say_them(text, expected):
    assert times(read_when(text, NOW)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("soon", "no time in that"), ("yesterday", "is over"), ("today at 8am", "is over"), ("at 25:00", "No clock"),
        ("every minute", "every 5 minutes"), ("on 3/4 at 9", "two ways"), ("30 February at 9", "no 30 February"),
        ("in 99999 years", "too far"), ("at 9 est", "your own zone"), ("3pm London time", "your own zone"),
        ("every day at 8am and 8pm", "8pm"), ("10 minutes before 3pm", "before"), ("every 2nd Tuesday", "every 2nd"),
        ("every hour on weekdays", "every hour"),
    ],
)  # fmt: skip
def test_what_is_no_time_is_refused(text, cause):
    with pytest.raises(CoterieError, match=cause):
        find_when(f"{text} pills", NOW)


@pytest.mark.parametrize(
    ("text", "expected", "rest"),
    [
        ("Friday at 9 send weekly report", "03-27 09:00", "send weekly report"),
        ("Friday at 9 weekly report", "03-27 09:00", "weekly report"),
        ("tomorrow at 9 tickets for movie night", "03-26 09:00", "tickets for movie night"),
        ("at 3pm roast the hen for 20 minutes", "03-25 15:00", "roast the hen for 20 minutes"),
        ("me to call Jo on Fri at 9", "03-27 09:00", "me to call Jo"),
        ("tomorrow call Jo at 5", "03-26 17:00", "call Jo"),
        ("tomorrow at 8 book a table on Friday", "03-26 08:00", "book a table on Friday"),
        ("2026-05-03T18:30 dinner", "05-03 18:30", "dinner"),
    ],
)
def test_a_subject_is_not_read_as_time(text, expected, rest):
    schedule, left = find_when(text, NOW)
    assert (times(schedule), left) == (expected, rest)


@pytest.mark.parametrize(
    ("said", "when", "expected"),
    [
        ("my flight is Friday at 6pm, remind me tomorrow at 9 to check in", "tomorrow at 9", "5 March at 09:00 UTC:"),
        ("good morning! remind me at 4 to call", "at 4", "4 March at 16:00 UTC:"),
        ("I swim every Monday. remind me tonight at 8 to pack", "at 8", "4 March at 20:00 UTC:"),
        ("the call is at 3pm, remind me 10 minutes before", "2:50pm", "4 March at 14:50 UTC:"),
    ],
)
async def test_other_times_in_a_message_do_not_count(caller, said, when, expected):
    await caller.start("reminders")
    assert expected in (await caller.ask(said, "set_reminder", when=when, what="it"))[0]


def test_outlooks_own_zones_and_whole_days():
    rules = "".join(
        f"BEGIN:{kind}\nDTSTART:16010101T020000\nTZOFFSETFROM:{old}\nTZOFFSETTO:{new}\nRRULE:FREQ=YEARLY;{day}\nEND:{kind}\n"
        for kind, old, new, day in [
            ("STANDARD", "-0400", "-0500", "BYDAY=1SU;BYMONTH=11"),
            ("DAYLIGHT", "-0500", "-0400", "BYDAY=2SU;BYMONTH=3"),
        ]
    )
    events = (
        "DTSTART;TZID=Custom:20260102T100000\nEXDATE;TZID=Custom:20260403T100000\nRRULE:FREQ=WEEKLY",
        "DTSTART;VALUE=DATE:20260406\nEXDATE;TZID=Custom:20260413T000000\nRRULE:FREQ=WEEKLY;UNTIL=20260420T000000Z\n"
        "BEGIN:VALARM\nTRIGGER:-PT15H\nEND:VALARM",
    )
    text = f"BEGIN:VCALENDAR \nBEGIN:VTIMEZONE\nTZID:Custom\n{rules}END:VTIMEZONE\n"
    text += "".join(f"BEGIN:VEVENT\n{one}\nEND:VEVENT\n" for one in events) + "END:VCALENDAR"
    assert [(times(one.schedule, 2), one.schedule.lead) for one in read_calendar(text.encode(), NOW).events] == [
        ("03-27 15:00, 04-10 16:00", 0),
        ("04-06 09:00, 04-20 09:00", 86400),
    ]


WORDS = "every in at on the for until other half an 0 1 9 31 1.5 31st 12:30 pm day hours month Friday May night next"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=7).map(" ".join))
def test_any_words_give_a_coming_time_or_a_reason(text):
    try:
        due = find_when(text, NOW)[0].rings_after(PARIS, NOW.timestamp() - 1)
    except CoterieError:
        return
    assert due >= NOW.timestamp() - 1


async def rung(world, seconds):
    before = len(world.platform.lines())
    world.pass_time(seconds)
    await eventually(lambda: world.platform.lines()[before:])
    await world.settle()
    return world.platform.lines()[before:]


async def test_it_rings_in_the_persons_zone_once_and_with_no_model(world, caller):
    await caller.start("reminders")
    posts = await caller.ask(
        "remind me Friday at 9 to call Jo", "set_reminder", when="2031-01-01T09:00", what="call Jo"
    )
    assert posts[0].startswith("Coterie: Ada set a reminder for Friday 6 March at 09:00 UTC: call Jo")
    await world.say("/me timezone Tokyo")
    await world.start()
    asked = len(world.model.requests)
    assert await rung(world, 38.5 * 3600 + 5) == ["Ada: ⏰ Sam, a reminder: call Jo"]
    assert [*world.platform.posts.values()][-1][1].ping == "sam"
    assert len(world.model.requests) == asked
    assert await world.say("/remind") == ["Coterie: You have no reminders here."]


async def test_missed_times_ring_once_and_are_marked_late(world):
    await world.say("/remind every day at 10 to water Friday's ferns")
    await world.stop()
    world._offset += 30 * 86400
    await world.start()
    await eventually(lambda: world.platform.lines()[1:])
    await world.settle()
    assert world.platform.lines()[1:] == [
        "Coterie: ⏰ Sam, a reminder: water Friday's ferns "
        "(This is 4 weeks late. It was for Wednesday 4 March at 10:00 UTC.)"
    ]
    assert "Friday 3 April at 10:00 UTC, every day" in (await world.say("/remind"))[0]


async def test_reminders_are_ones_own_and_stay_where_they_were_set(world, caller):
    await caller.start("reminders")
    await world.say("/remind tomorrow at 8 see the quokka", channel="dm-sam")
    await world.say("/remind tomorrow at 9 feed the ferret")
    await world.say("/remind in 3 days at 9 buy hay")
    await caller.ask("what is on my calendar tomorrow?", "read_calendar")
    assert [word for word in ("quokka", "ferret", "hay") if word in caller.shown] == ["ferret"]
    assert "no reminder" in (await world.say("/remind cancel ferret", "Lee"))[0]
    assert "no reminder" in (await world.say("/remind cancel feed the cat"))[0]
    assert "cancelled" in (await caller.ask("cancel that reminder", "cancel_reminder", what="the ferret"))[0]
    await world.say("/me erase")
    await world.say("yes")
    await world.stop()
    assert world.traces("quokka", "ferret") == []


async def test_an_agent_without_reminders_is_told_to_promise_none(world):
    await world.say("Ada, remind me tomorrow to call Jo")
    assert "No reminder has been set" in world.model.prompts[-1]


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("cp1252", "\n")]
)
def test_a_calendar_is_read_with_its_zones_exceptions_and_alarms(encoding, end):
    calendar = read_calendar(ICS.replace("\n", end).encode(encoding), NOW)
    assert [(event.text, times(event.schedule), event.schedule.lead) for event in calendar.events] == [
        ("Choir, moved", "04-07 12:00", 0),
        ("Café choir", "04-14 00:00, 04-21 00:00", 1800),
        ("Fair", "05-01 09:00", 0),
    ]
    assert calendar.unread == ["Flood (it repeats more often than every 5 minutes)"]


async def test_an_export_imports_to_the_same_and_nothing_doubles(world):
    def listed(posts):
        return [line.split(" ", 2)[2] for line in posts[0].removeprefix("Coterie: ").split("\n")]

    assert "no iCalendar" in (await world.upload("a.ics", ICS[:200], "/calendar import", channel="dm-sam"))[-1]
    await world.say("/remind every Monday at 8 bins", channel="dm-sam")
    for _ in range(2):
        assert "Imported 3 coming" in (await world.upload("a.ics", ICS, "/calendar import", channel="dm-sam"))[-1]
    before = listed(await world.say("/remind", channel="dm-sam"))
    await world.say("/calendar export", channel="dm-sam")
    await world.upload("b.ics", [*world.platform.posts.values()][-1][1].file, "/calendar import", channel="dm-sam")
    assert listed(await world.say("/remind", channel="dm-sam")) == before
    assert len(before) == 4


async def test_a_reminder_can_be_set_in_another_language(world, caller):
    world.embedder.english_only = True
    await caller.start("reminders")
    posts = await caller.ask("напомни завтра в 9 позвонить Джо", "set_reminder", when="tomorrow at 9", what="Джо")
    assert "Thursday 5 March at 09:00" in posts[0]
    assert "Friday 6 March at 18:30 UTC: llamar a Jo" in (await world.say("/remind 2026-03-06 18:30 llamar a Jo"))[0]
