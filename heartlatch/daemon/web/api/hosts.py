"""A site's other hosts: their doors and their health, for as long as those are known."""

import gzip
import json
import time
from collections.abc import Mapping
from typing import TypedDict

from aiohttp import hdrs, web

from heartlatch.access.events import Payload, Timestamp, documented
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import WIRING
from heartlatch.daemon.web.api.operations import AT_THE_CONSOLE, operation
from heartlatch.daemon.web.api.sensors import sensor_states
from heartlatch.daemon.web.health import health_with_alarms
from heartlatch.daemon.wiring import Wiring
from heartlatch.store.notes import HostClaim
from heartlatch.store.site.reports import HostState, Survey

routes = web.RouteTableDef()


@documented
class HostReport(TypedDict):
    """What a host says about itself. It names no person."""

    doors: list[answers.NamedDoor]
    sensors: list[answers.NamedSensor]
    health: answers.Health
    console: str | None
    """The address of its console. It is null if there is none that another machine can reach."""


@documented
class Host(TypedDict):
    """Another host of the site."""

    host: str
    doors: list[str]
    """The names of the doors that the site has given to it."""
    state: HostState
    heard: Timestamp | None
    """When it last reported, by the database server's clock."""
    good_for: float
    """For how many more seconds the report may be taken as true."""
    report: HostReport | None
    """It is null unless the host is running."""


@documented
class Hosts(TypedDict):
    """The other hosts, in order of name."""

    host: str | None
    """This host's own name. It is null outside a site."""
    connected: bool
    """Whether this host hears from the site's database."""
    hosts: list[Host]


def own_report(wiring: Wiring) -> Payload:
    """What this host tells the others. It leaves out who has borrowed a sensor, since they may be erased."""
    console = wiring.config.console
    return {
        "doors": wiring.door_summaries(),
        "sensors": [
            sensor | {"lent": sensor["lent"] and {"for": sensor["lent"]["for"]}}
            for sensor in sensor_states(wiring)
        ],
        "health": health_with_alarms(wiring),
        "console": console.home if console and (console.url or not console.listen.ip.is_loopback) else None,
    }


@routes.get("/api/hosts")
@operation(Hosts, roles=AT_THE_CONSOLE)
async def _hosts(request: web.Request) -> web.Response:
    """List the site's other hosts, each with its latest report. The call never waits for the database."""
    wiring = request.app[WIRING]
    if not (wiring.uplink and wiring.config.site):
        return web.json_response({"host": None, "connected": False, "hosts": []})
    body = await abandonable(_answer, wiring.config.site.name, wiring.uplink.others, wiring.uplink.survey)
    if "gzip" not in request.headers.get(hdrs.ACCEPT_ENCODING, ""):
        return web.json_response(body=body)
    packed = await abandonable(gzip.compress, body, 1)
    return web.json_response(body=packed, headers={hdrs.CONTENT_ENCODING: "gzip"})


def _answer(name: str, claims: Mapping[str, HostClaim], survey: Survey) -> bytes:
    """A large site's answer has a megabyte. It is encoded one host at a time, to let the doors run in between."""
    now = time.monotonic()
    hosts = ", ".join(json.dumps(_host(host, claims[host], survey, now)) for host in sorted(claims))
    own, connected = json.dumps(name), json.dumps(survey.current(now))
    return f'{{"host": {own}, "connected": {connected}, "hosts": [{hosts}]}}'.encode()


def _host(name: str, claim: HostClaim, survey: Survey, now: float) -> Payload:
    return {
        "host": name,
        "doors": sorted(part.removeprefix("door ") for part in claim["has"] if part.startswith("door ")),
        "state": survey.state(name, now),
        "heard": survey.heard(name),
        "good_for": round(survey.good_for(name, now), 3),
        "report": survey.report(name, now),
    }
