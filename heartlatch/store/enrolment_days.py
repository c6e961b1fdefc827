"""Whose enrolment rests on one day, and so knows nothing of how their heartbeat differs from day to day."""

from datetime import date, datetime, tzinfo

import sqlalchemy as sa

from heartlatch.store.database import Database
from heartlatch.store.schema import enrolments

_FIRST, _LAST = sa.func.min(enrolments.c.created), sa.func.max(enrolments.c.created)
_SPANS = (
    sa.select(enrolments.c.person, _FIRST, _LAST)
    .where(~enrolments.c.adapted)
    .group_by(enrolments.c.person)
    .order_by(_FIRST, enrolments.c.person)
)


def enrolled_on_one_day(database: Database, zone: tzinfo | None) -> dict[str, date]:
    """That day, by the person's id, and the earliest first. What doors have learned does not count."""

    def day(time: str) -> date:
        return datetime.fromisoformat(time).astimezone(zone).date()

    with database.reading() as connection:
        spans = connection.execute(_SPANS).all()
    return {person_id: only for person_id, first, last in spans if (only := day(first)) == day(last)}
