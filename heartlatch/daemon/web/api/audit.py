"""The audit trail: pages of it, exports, and the story of a recent denial."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import Annotated, Literal

from aiohttp import web
from pydantic import AfterValidator, AwareDatetime, Field

from heartlatch.access.events import Payload, timestamp
from heartlatch.daemon.doors.denials import explain
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import MAX_PAGE_ROWS, PAGE_ROWS, WIRING, apart, put_on_record
from heartlatch.daemon.web.api.operations import operation
from heartlatch.daemon.web.api.streams import download
from heartlatch.errors import NotFoundError
from heartlatch.settings import Settings
from heartlatch.store.audit import Audit, Search
from heartlatch.store.export import as_csv, as_json_lines
from heartlatch.store.records import Records

_EXPORT_ROWS = 200  # to a transaction, since one that a slow reader kept open would hold up an erasure

routes = web.RouteTableDef()


def _sane(time: datetime) -> datetime:
    if not 1970 <= time.year < 9999:
        raise ValueError("the year must be from 1970 to 9998")
    return time


_Time = Annotated[AwareDatetime, AfterValidator(_sane)]
_Word = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class _Filter(Settings):
    event_type: _Word | None = None
    door: _Word | None = None
    person: _Word | None = None
    since: _Time | None = None
    until: _Time | None = None
    local: bool = False  # in a site: this host's own records

    def records(self, request: web.Request) -> Records:
        store = request.app[WIRING].store
        return store if self.local else store.primary

    @property
    def search(self) -> Search:
        return Search(self.event_type, self.door, self.person, self.since, self.until)


class _Page(_Filter):
    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=100_000)


class _Export(_Filter):
    format: Literal["csv", "jsonl"] = "csv"


@routes.get("/api/audit")
@operation(answers.AuditPage, query=_Page)
async def _page(request: web.Request) -> web.Response:
    """Search the audit trail."""
    query = _Page.parse(dict(request.query))
    found = await apart(query.records(request).audit.latest, query.search, query.limit + 1, query.offset)
    events, following = found[: query.limit], None
    if len(found) > query.limit:
        until, offset = _after(events, query.search, query.offset)
        following = {"until": timestamp(until), "offset": offset}
    return web.json_response({"events": events, "next": following})


@routes.get("/api/audit/export", allow_head=False)
@operation(str, query=_Export, form="file")
async def _export(request: web.Request) -> web.StreamResponse:
    """Export the audit trail as CSV or as JSON lines."""
    query = _Export.parse(dict(request.query))
    person = None  # goes on record by their id, so that an erasure reaches this record too
    with suppress(NotFoundError):
        person = query.person and (await apart(query.records(request).own_people.get, query.person)).person
    detail = query.model_dump_json(exclude_none=True, exclude={"person"})
    await put_on_record(request, "export_audit", person=person or None, detail=detail)
    events = chain.from_iterable(pages(query.records(request).audit, query.search))
    text = (as_csv if query.format == "csv" else as_json_lines)(events)
    pieces = iter(lambda: "".join(islice(text, _EXPORT_ROWS)), "")
    return await download(request, f"audit.{query.format}", pieces)


@routes.get("/api/denials/{id}")
@operation(answers.Denial)
async def _denial(request: web.Request) -> web.Response:
    """Show the evidence of a recent denial."""
    wiring = request.app[WIRING]
    event, decision = wiring.services.denials.get(request.match_info["id"])
    person = event.person or event.claim
    story = await apart(
        explain, wiring.rules.roster.snapshot, wiring.store, decision, person.id if person else None
    )
    return web.json_response({"event": event.payload()} | story)


def pages(audit: Audit, search: Search) -> Iterator[list[Payload]]:
    """Every matching record, newest first, a few at a time."""
    offset = 0
    while events := audit.latest(search, _EXPORT_ROWS, offset):
        yield events
        until, offset = _after(events, search, offset)
        search = replace(search, until=until)


def _after(events: list[Payload], search: Search, offset: int) -> tuple[datetime, int]:
    """The `until` and `offset` of the next page, which is as quick as the first and unmoved by new records."""
    last = events[-1]["time"]
    until = datetime.fromisoformat(last) + timedelta(milliseconds=1)
    return until, sum(event["time"] == last for event in events) + (offset if until == search.until else 0)
