"""What each host of a site says about its doors and its health, for the other hosts to show.

The hosts' clocks need not agree, because every time here is read from the database server's.
"""

import base64
import json
import time
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, cast

import sqlalchemy as sa

from heartlatch.access.events import Payload, timestamp
from heartlatch.store.notes import CHAINS, SavedReport, chain_note, report_note
from heartlatch.store.site.sync import Site

REPORT_S = 1.0  # between two reports of a host, and between two surveys
_GOOD_S = 4.0  # a report counts for this long, which leaves a page the time to say so within 5 s
_CURRENT_S = 2.5  # a survey is overdue after this, which is before any report in it has run out

type HostState = Literal["running", "stopped", "silent", "unknown"]
"""A host is silent if the site has no recent report from it, and unknown while the site cannot be asked."""


@dataclass(frozen=True, slots=True)
class Survey:
    """Some hosts' latest reports, as the site had them at one moment. `now` is always a monotonic time."""

    began: float  # by this host's monotonic clock
    time: float = 0.0  # by the server's clock
    reports: Mapping[str, SavedReport] = field(default_factory=dict)
    recorded: int | None = None  # how many records the site's audit trail has ever had

    def current(self, now: float) -> bool:
        """Whether it is so recent that the site can be taken to be there."""
        return now - self.began < _CURRENT_S

    def good_for(self, host: str, now: float) -> float:
        """For how many more seconds a host's report may be taken as true."""
        saved = self.reports.get(host)
        if not saved or not saved["packed"] or saved["time"] > self.time:  # the server's clock was set back
            return 0.0
        return max(_GOOD_S - (self.time - saved["time"]) - (now - self.began), 0.0)

    def state(self, host: str, now: float) -> HostState:
        """What can be said of a host."""
        if self.good_for(host, now):
            return "running"
        if not self.current(now):
            return "unknown"
        return "stopped" if host in self.reports and not self.reports[host]["packed"] else "silent"

    def heard(self, host: str) -> str | None:
        """When a host last reported, if it ever has."""
        saved = self.reports.get(host)
        return timestamp(datetime.fromtimestamp(saved["time"], UTC)) if saved else None

    def report(self, host: str, now: float) -> Payload | None:
        """A host's report, unless it has run out."""
        if self.good_for(host, now) and (packed := self.reports[host]["packed"]):
            return cast("Payload", json.loads(zlib.decompress(base64.b64decode(packed))))
        return None


def take_survey(site: Site, hosts: Collection[str]) -> Survey:
    """Read these hosts' reports, and the length of the audit trail."""
    began, notes = time.monotonic(), {host: report_note(host) for host in hosts}
    with site.database.reading() as connection:
        reports = site.notes.read_many(connection, notes.values())
        chains = site.notes.read_many(connection, map(chain_note, site.notes.read(connection, CHAINS) or ()))
        clock: datetime = connection.execute(sa.select(sa.func.clock_timestamp())).scalar_one()
    return Survey(
        began,
        clock.timestamp(),
        {host: reports[note] for host, note in notes.items() if note in reports},
        sum(ends["last"] for ends in chains.values()),
    )


def send_report(site: Site, report: Payload | None, after: Survey) -> None:
    """Replace this host's report with one that was made after a survey. None says that the host has stopped."""
    packed = pack(report) if report else None
    site.notes.overwrite(report_note(site.settings.name), {"time": after.time, "packed": packed})


def pack(report: Payload) -> str:
    """A report as it is stored. Its doors are so alike that it shrinks more than tenfold."""
    return base64.b64encode(zlib.compress(json.dumps(report).encode())).decode()
