"""Calls about everyone at once: importing a list of people, and who may open which door."""

import asyncio
from functools import partial
from typing import Literal

from aiohttp import web
from pydantic import Field

from heartlatch.access.permissions import COLUMNS, as_cells
from heartlatch.access.validity import Limit
from heartlatch.actors import Role
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import ACTOR, WIRING, apart, take_up
from heartlatch.daemon.web.api.operations import ANY_ROLE, Word, operation, query_of
from heartlatch.drivers.sheets import MAX_BYTES, DateOrder, read_people
from heartlatch.errors import ConfigError
from heartlatch.settings import Settings
from heartlatch.store.export import as_csv
from heartlatch.store.history import access_report
from heartlatch.store.importing import ImportOptions, ImportReport, PeopleImport

_UPLOAD_S = 60.0

routes = web.RouteTableDef()


class _Import(Settings):
    dry_run: bool = False
    suspend_missing: bool = False
    expect_missing: int | None = Field(None, ge=0)
    dates: DateOrder | None = None
    confirm: bool = False


class _Access(Settings):
    door: Word | None = None
    person: Word | None = None
    on: Limit | None = None
    format: Literal["json", "csv"] = "json"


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
        report = await apart(partial(planned.apply, request[ACTOR], confirmed=query.confirm))
        await take_up(request)
    return web.json_response(report | {"warnings": warnings + report["warnings"]})


@routes.get("/api/access")
@operation(answers.Access, query=_Access, roles=ANY_ROLE)
async def _access(request: web.Request) -> web.Response:
    """Say who may open which door, now or on a past day. With format=csv the answer is a CSV file instead."""
    query, records = query_of(request, _Access), request.app[WIRING].store.primary
    permissions, caveats = await apart(access_report, records, query.door, query.person, query.on, {})
    if query.format == "csv":
        return web.Response(
            text="".join(as_csv(map(as_cells, permissions), COLUMNS)), content_type="text/csv"
        )
    return web.json_response({"permissions": permissions, "caveats": caveats})
