"""Calls about everyone at once: importing a list of people, and who may open which door."""

import asyncio
from collections.abc import Iterator
from functools import partial
from itertools import batched, chain
from typing import Literal, NotRequired, TypedDict

from aiohttp import web
from pydantic import Field

from heartlatch.access.events import documented
from heartlatch.access.permissions import COLUMNS, AllowEntry, Permission, as_cells
from heartlatch.access.rules import Calendar
from heartlatch.access.validity import Limit, limit_text
from heartlatch.actors import Role
from heartlatch.daemon.web.api.calls import ACTOR, MAX_PAGE_ROWS, WIRING, apart, put_on_record, take_up
from heartlatch.daemon.web.api.operations import ANY_ROLE, Word, operation, query_of
from heartlatch.daemon.web.api.streams import download
from heartlatch.daemon.wiring import Wiring
from heartlatch.drivers.sheets import MAX_BYTES, DateOrder, read_people
from heartlatch.errors import ConfigError
from heartlatch.settings import Settings
from heartlatch.store.access_report import AccessReport, Question, declared_doors
from heartlatch.store.export import as_csv, as_csv_for_excel
from heartlatch.store.importing import ImportOptions, ImportReport, PeopleImport

_UPLOAD_S = 60.0
_PIECE_ROWS = 500  # of a download, between which the doors have their turn
_HEADINGS = {
    "door": "Door",
    "person": "Person",
    "allowed": "Allowed",
    "reason": "Reason",
    "hours": "Hours",
    "means": "Opens with",
    "valid_from": "Valid from",
    "valid_until": "Valid until",
}

routes = web.RouteTableDef()


class _Import(Settings):
    dry_run: bool = False
    suspend_missing: bool = False
    expect_missing: int | None = Field(None, ge=0)
    dates: DateOrder | None = None
    confirm: bool = False
    plan: Word | None = None


class _Question(Settings):
    door: Word | None = None
    person: Word | None = None
    on: Limit | None = None


class _Access(_Question):
    format: Literal["json", "csv"] = "json"
    limit: int | None = Field(None, ge=1, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=10**9)


@documented
class ListedDoor(TypedDict):
    """A door and its allow list, as that last was at the time in question."""

    id: str
    allow: list[AllowEntry]


@documented
class Access(TypedDict):
    """Who may open which door, and what may be missing from that."""

    permissions: list[Permission]
    caveats: list[str]
    next: NotRequired[dict[str, int] | None]
    """With a `limit`, the parameters of the next page."""
    door: NotRequired[ListedDoor | None]
    """With a `limit`, the door that was asked about."""


@routes.post("/api/import")
@operation(ImportReport, query=_Import, body=bytes, roles=[Role.HR])
async def _import(request: web.Request) -> web.Response:
    """Make the people agree with a list, which is the body as CSV or xlsx."""
    query, records = query_of(request, _Import), request.app[WIRING].store.primary
    try:
        data = await asyncio.wait_for(request.clone(client_max_size=MAX_BYTES).read(), _UPLOAD_S)
    except OSError as error:
        raise ConfigError("Nothing was imported, since the list did not arrive whole.") from error
    rows, warnings = await apart(read_people, data, query.dates)
    planned = await apart(
        PeopleImport, records, rows, ImportOptions(query.suspend_missing, query.expect_missing)
    )
    report = planned.report
    if not query.dry_run:
        report = await apart(
            partial(planned.apply, request[ACTOR], confirmed=query.confirm, previewed=query.plan)
        )
        await take_up(request)
    return web.json_response(report | {"warnings": warnings + report["warnings"]})


@routes.get("/api/access")
@operation(Access, query=_Access, roles=ANY_ROLE)
async def _access(request: web.Request) -> web.Response:
    """Say who may open which door, now or on a past day. With format=csv the answer is a CSV file instead."""
    query = query_of(request, _Access)
    report = await apart(_report, request.app[WIRING], query)
    answer = await apart(_answer, report, query)
    if query.format == "csv":
        text = "".join(as_csv(map(as_cells, answer["permissions"]), COLUMNS))
        return web.Response(text=text, content_type="text/csv")
    return web.json_response(answer)


@routes.get("/api/access/doors")
@operation(list[str], roles=ANY_ROLE)
async def _doors(request: web.Request) -> web.Response:
    """List the doors that can be asked about, which in a site are those of every host."""
    return web.json_response(await apart(declared_doors, request.app[WIRING].store.primary))


@routes.get("/api/access/export", allow_head=False)
@operation(str, query=_Question, form="file", roles=ANY_ROLE)
async def _export(request: web.Request) -> web.StreamResponse:
    """Give who may open which door as a CSV file for a spreadsheet, with the console's headings."""
    wiring, query = request.app[WIRING], query_of(request, _Question)
    report = await apart(_report, wiring, query)
    person = (await apart(wiring.store.people.get, query.person)).person if query.person else None
    when = limit_text(query.on or report.today)
    covered = f"for {when} at door {query.door}" if query.door else f"for {when}"
    await put_on_record(request, "export_access", person=person, detail=covered)
    about = filter(None, [query.door, person.name if person else None])
    name = " ".join(["Access", *about, when.replace(":", ".")])
    return await download(
        request, f"{name}.csv", map("".join, batched(_spreadsheet(report), _PIECE_ROWS, strict=False))
    )


def _report(wiring: Wiring, query: _Question) -> AccessReport:
    """The people are taken from the daemon's memory, since reading thousands from the store is slow."""
    known = wiring.rules.roster.catch_up().rules(Calendar())
    return AccessReport(wiring.store.primary, Question(query.door, query.person, query.on), known=known)


def _answer(report: AccessReport, query: _Access) -> Access:
    if not query.limit:
        return {"permissions": report.whole()[query.offset :], "caveats": report.caveats}
    permissions, more = report.page(query.offset, query.limit)
    return {
        "permissions": permissions,
        "caveats": report.caveats,
        "next": {"offset": query.offset + query.limit} if more else None,
        "door": {"id": query.door, "allow": report.allow_list(query.door)} if query.door else None,
    }


def _spreadsheet(report: AccessReport) -> Iterator[str]:
    """The caveats stand below the table."""

    def row(found: Permission) -> dict[str, object]:
        cells = as_cells(found)
        cells |= {key: str(cells[key] or "").replace("T", " ") for key in ("valid_from", "valid_until")}
        return {heading: cells[key] for key, heading in _HEADINGS.items()}

    notes = [{}, *({"Door": caveat} for caveat in report.caveats)] if report.caveats else []
    return as_csv_for_excel(chain(map(row, report), notes), [*_HEADINGS.values()])
