"""Why someone was denied: the conclusion, and the evidence while it lasts."""

from datetime import UTC, datetime, timedelta

from aiohttp import web
from pydantic import AwareDatetime, Field

from heartlatch.access.conclusions import Conclusion, conclude
from heartlatch.access.events import EventMessage, EventType, Payload
from heartlatch.actors import Role
from heartlatch.daemon.doors.denials import GONE, NO_EVIDENCE, explain_denial
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import MAX_PAGE_ROWS, ROLE, WIRING, apart
from heartlatch.daemon.web.api.operations import AT_THE_CONSOLE, UNLIMITED, operation, query_of
from heartlatch.errors import NotFoundError
from heartlatch.settings import Settings
from heartlatch.store import Store
from heartlatch.store.audit import Search

routes = web.RouteTableDef()

_MAY_SEE_AN_ECG = UNLIMITED | {Role.RECEPTIONIST}


class _Query(Settings):
    time: AwareDatetime | None = Field(
        None,
        strict=False,
        ge=datetime(1970, 1, 1, tzinfo=UTC),
        lt=datetime(9999, 1, 1, tzinfo=UTC),
        description="The event's time, by which a denial is found even if its beats are not kept here.",
    )


class Denial(answers.Explanation):
    """A denial, its conclusion and its evidence. That is empty if it is gone, or if the role may see no ECG."""

    event: EventMessage
    conclusion: Conclusion


@routes.get("/api/denials/{id}")
@operation(Denial, query=_Query, roles=AT_THE_CONSOLE)
async def _denial(request: web.Request) -> web.Response:
    """Say why someone was denied, and what to do about it."""
    wiring, event_id, time = request.app[WIRING], request.match_info["id"], query_of(request, _Query).time
    snapshot = wiring.rules.roster.snapshot
    if kept := wiring.services.denials.get(event_id):
        answer = await apart(explain_denial, snapshot, wiring.store, *kept)
    elif time:
        event = await apart(_recorded, wiring.store, event_id, time)
        answer = {"event": event, "conclusion": conclude(event, snapshot.name)} | NO_EVIDENCE
    else:
        raise NotFoundError(GONE)
    return web.json_response(answer if request[ROLE] in _MAY_SEE_AN_ECG else answer | NO_EVIDENCE)


def _recorded(store: Store, event_id: str, time: datetime) -> Payload:
    """Find a denial in the audit trail, which has an index by time and none by id."""
    search = Search(event_types=[EventType.DENY], since=time, until=time + timedelta(milliseconds=1))
    for records in (store, store.primary):  # this host's own need no link to the site
        for event in records.audit.latest(search, MAX_PAGE_ROWS):
            if event["id"] == event_id:
                return event
    raise NotFoundError("The audit trail has no such denial.")
