"""How well recognition is going: the visits to the doors, and the people who should enrol again."""

from collections import defaultdict
from dataclasses import asdict
from datetime import date, datetime
from typing import TypedDict

from aiohttp import web
from pydantic import Field

from heartlatch.access.denial_stats import MIN_DENIALS, denial_stats, denials_by_person
from heartlatch.access.events import Payload, documented
from heartlatch.access.visits import Visit, VisitFigures, Weeks, figures
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import MAX_PAGE_ROWS, PAGE_ROWS, WIRING, apart
from heartlatch.daemon.web.api.operations import AT_THE_CONSOLE, Word, operation, query_of
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import FieldError
from heartlatch.settings import Settings
from heartlatch.store.audit import Search

_RECENT_DENIALS = 2000  # that are searched for people who struggle
_MOST_DENIED = 12
_RECENT_EVENTS = 50  # of each of those

routes = web.RouteTableDef()


class WeekFigures(VisitFigures):
    """The visits of the week that begins on a Monday."""

    week: date


class DoorFigures(VisitFigures):
    """The visits to one door."""

    door: str


@documented
class Recognition(TypedDict):
    """The visits of the last 12 weeks."""

    progress: float
    """The share of the audit trail that has been counted. The figures are incomplete until it is 1."""
    total: VisitFigures
    """The visits to the chosen door in the chosen week."""
    weeks: list[WeekFigures]
    """Those to the chosen door in each week, oldest first."""
    doors: list[DoorFigures]
    """Those in the chosen week to each door that has had any in the 12 weeks, by name."""


class EnrolledOnce(TypedDict):
    """Someone who has been enrolled on only one day."""

    id: str
    name: str
    day: date


@documented
class EnrolledOncePage(TypedDict):
    """A page of those people, of whom the one who was enrolled longest ago comes first."""

    people: list[EnrolledOnce]
    next: dict[str, int] | None
    total: int
    """How many there are on all pages."""
    enrolled: int
    """How many people have a heartbeat enrolled."""
    unenrolled: int
    """How many have none."""


class _Choice(Settings):
    door: Word | None = Field(None, description="One door, in place of all.")
    week: date | None = Field(None, description="The Monday of one week, in place of all 12.")


class _Page(Settings):
    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=10**9)


@routes.get("/api/recognition")
@operation(Recognition, query=_Choice, roles=AT_THE_CONSOLE)
async def _recognition(request: web.Request) -> web.Response:
    """Give first-try admission and the time to open, by week and by door."""
    wiring, choice = request.app[WIRING], query_of(request, _Choice)
    weeks = wiring.weeks()
    if choice.week and choice.week not in weeks.mondays:
        raise FieldError("week", f"Choose a Monday from {weeks.mondays[0]} to {weeks.mondays[-1]}.")
    search = await apart(wiring.store.primary.checked, Search(door=choice.door), [*wiring.doors], ())
    choice = choice.model_copy(update={"door": search.door})
    return web.json_response(await apart(_report, wiring, weeks, choice))


@routes.get("/api/often-denied")
@operation(list[answers.OftenDenied], roles=AT_THE_CONSOLE)
async def _often_denied(request: web.Request) -> web.Response:
    """List the people who should enrol again."""
    return web.json_response(await apart(_often_denied_people, request.app[WIRING]))


@routes.get("/api/enrolled-once")
@operation(EnrolledOncePage, query=_Page, roles=AT_THE_CONSOLE)
async def _enrolled_once(request: web.Request) -> web.Response:
    """List the people whose enrolment rests on one day."""
    wiring, page = request.app[WIRING], query_of(request, _Page)
    snapshot, end = wiring.rules.roster.snapshot, page.offset + page.limit
    found = await apart(snapshot.enrolled_once, wiring.rules.now().calendar.timezone)
    return web.json_response(
        {
            "people": [
                {"id": person_id, "name": snapshot.name(person_id), "day": str(day)}
                for day, person_id in found[page.offset : end]
            ],
            "next": {"offset": end} if len(found) > end else None,
            "total": len(found),
            "enrolled": len(snapshot.people) - len(snapshot.unenrolled),
            "unenrolled": len(snapshot.unenrolled),
        }
    )


def _report(wiring: Wiring, weeks: Weeks, choice: _Choice) -> Payload:
    counts, progress = wiring.visits.tally(weeks)
    by_week: dict[date, list[tuple[Visit, int]]] = {monday: [] for monday in weeks.mondays}
    by_door = defaultdict[str, list[tuple[Visit, int]]](list)
    for counted in counts:
        week, door, _, _ = counted[0]
        at_door = by_door[door]
        if not choice.week or choice.week == week:
            at_door.append(counted)
        if not choice.door or choice.door == door:
            by_week[week].append(counted)
    chosen = [choice.week] if choice.week else weeks.mondays
    return {
        "progress": progress,
        "total": figures(one for monday in chosen for one in by_week[monday]),
        "weeks": [{"week": str(monday), **figures(visits)} for monday, visits in by_week.items()],
        "doors": [{"door": door, **figures(by_door[door])} for door in sorted(by_door)],
    }


def _often_denied_people(wiring: Wiring) -> list[Payload]:
    audit, snapshot = wiring.store.primary.audit, wiring.rules.roster.snapshot
    candidates = []
    for person_id, times in denials_by_person(audit.denials(_RECENT_DENIALS)).items():
        if person_id in snapshot.people:
            since = max([*snapshot.enrolment_times[person_id], min(times)])
            if (denied := sum(time >= since for time in times)) >= MIN_DENIALS:
                candidates.append((denied, person_id, times, since))
    found = []
    for _, person_id, times, since in sorted(candidates, reverse=True)[:_MOST_DENIED]:
        events = audit.latest(Search(person=person_id, since=datetime.fromisoformat(since)), _RECENT_EVENTS)
        if stats := denial_stats(
            times, events, events[-1]["time"] if len(events) == _RECENT_EVENTS else since
        ):
            found.append({"id": person_id, "name": snapshot.name(person_id)} | asdict(stats))
    return found
