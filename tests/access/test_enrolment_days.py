from datetime import UTC, date
from zoneinfo import ZoneInfo

from heartlatch.access.enrolment_days import enrolled_on_one_day

TIMES = {
    "once": ["2026-03-05T12:00:00.000Z"],
    "twice": ["2026-03-01T23:00:00.000Z", "2026-03-02T01:00:00.000Z"],
    "never": [],
}


def test_the_days_are_those_of_the_sites_zone():
    assert enrolled_on_one_day(TIMES, UTC) == [(date(2026, 3, 5), "once")]
    assert enrolled_on_one_day(TIMES, ZoneInfo("Asia/Tokyo")) == [
        (date(2026, 3, 2), "twice"),
        (date(2026, 3, 5), "once"),
    ]
