"""The limits of a validity: a whole day, or a minute, on the site's own clock."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from heartlatch.errors import ConfigError

_WRITTEN = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:00)?)?")


def parse_limit(value: object) -> date:
    """Read a day, or a day and a minute, which is then a `datetime`."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if not (written := _WRITTEN.fullmatch(text)):
        raise ValueError("write a day like 2027-03-01, or the site's local time like 2027-03-01T17:30")
    return datetime.fromisoformat(text) if written[1] else date.fromisoformat(text)


def limit_text(limit: date) -> str:
    """The reverse of `parse_limit`."""
    return limit.isoformat(timespec="minutes") if isinstance(limit, datetime) else limit.isoformat()


Limit = Annotated[
    date,
    PlainValidator(parse_limit),
    PlainSerializer(limit_text, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": f"^{_WRITTEN.pattern}$"}),
]


def start_of(limit: date | None) -> datetime:
    """The first moment that a `valid_from` admits."""
    return limit if isinstance(limit, datetime) else datetime.combine(limit or date.min, time.min)


def end_of(limit: date | None) -> datetime:
    """The first moment that a `valid_until` no longer admits. A day is included, and a minute is not."""
    return limit if isinstance(limit, datetime) else datetime.combine(limit or date.max, time.max)


def has_passed(limit: date | None, local: datetime) -> bool:
    """Whether an end has come. It stays past when the clocks go back and show its time again."""
    return local.replace(tzinfo=None) + timedelta(hours=local.fold) >= end_of(limit)


def moment_of(text: str, zone: tzinfo | None, *, end: bool = False) -> datetime:
    """Read a time in ISO 8601, which is local unless it has an offset. As an `end`, a day alone is included."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        if end and len(text) <= len("2027-03-01"):
            moment += timedelta(days=1)
        if 1970 <= moment.year < 9999:
            return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    raise ConfigError(
        f"{text!r} is not a time in the years 1970 to 9998. Write it like 2027-03-01 or 2027-03-01T17:30."
    )
