"""Who is denied so often that they should enrol again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from heartlatch.access.events import Payload

MIN_DENIALS = 3
MIN_SHARE = 0.25  # of a person's attempts
HEARTBEAT_REASONS = {"no_match", "poor_signal"}  # the rest are rules, which no enrolment changes
RETRY = timedelta(seconds=30)  # a touch that is decided this soon after a denial is taken for another try


@dataclass(frozen=True, slots=True)
class DenialStats:
    """How many of someone's attempts were denied since a time."""

    denied: int
    attempts: int
    since: str


def denials_by_person(denials: Iterable[tuple[Payload, Payload | None]]) -> dict[str, list[str]]:
    """When each person's heartbeat was denied, by their id.

    It takes denials, newest first, each with its door's next event.
    A denial with no badge names nobody, so it is put down to whoever got in there right after it.
    """
    owners: dict[str, str] = {}
    times: dict[str, list[str]] = {}
    for denial, sequel in denials:
        owner = denial.get("claim_id")
        if not owner and sequel and _time(sequel) - _time(denial) <= RETRY:
            owner = sequel["person_id"] if sequel["event_type"] == "grant" else owners.get(sequel["id"])
        if owner and denial["reason"] in HEARTBEAT_REASONS:
            owners[denial["id"]] = owner
            times.setdefault(owner, []).append(denial["time"])
    return times


def denial_stats(denials: Sequence[str], events: Sequence[Payload], since: str) -> DenialStats | None:
    """From the times of a person's denials and their events since a time; None if they get in well enough."""
    denied = sum(time >= since for time in denials)
    attempts = denied + sum(event["event_type"] == "grant" for event in events)
    return DenialStats(denied, attempts, since) if denied >= max(MIN_DENIALS, MIN_SHARE * attempts) else None


def _time(event: Payload) -> datetime:
    return datetime.fromisoformat(event["time"])
