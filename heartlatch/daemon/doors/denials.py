"""The beats of recent denials, which an operator may ask about. They are never written anywhere."""

import asyncio
from collections.abc import Container, Sequence

from heartlatch.access.attempts import Decision
from heartlatch.access.diagnosis import diagnose
from heartlatch.access.events import Event, EventType, Payload
from heartlatch.ecg.frames import Frame
from heartlatch.models.enrolment import Enrolment, standardised
from heartlatch.store import Store
from heartlatch.store.roster import Snapshot

KEPT_S = 600
MAX_KEPT = 100
GONE = f"Its beats are gone: those of the last {MAX_KEPT} denials are kept for {KEPT_S // 60} minutes."
NO_EVIDENCE: Payload = {
    "score": None,
    "threshold": None,
    "compared_with": None,
    "shapes": [],
    "references": [],
}


class Denials:
    """Keeps nothing unless it is `wanted`, which it is only where there is a console to show it."""

    def __init__(self, *, wanted: bool) -> None:
        self._wanted = wanted
        self._kept: dict[str, tuple[Event, Decision]] = {}

    def keep(self, event: Event, decision: Decision) -> None:
        """Hold on to a decision for a while, if it is a denial with beats."""
        if self._wanted and event.event_type is EventType.DENY and decision.frames:
            self._kept[event.id] = event, decision
            asyncio.get_running_loop().call_later(KEPT_S, self._kept.pop, event.id, None)
            if len(self._kept) > MAX_KEPT:
                del self._kept[next(iter(self._kept))]

    def get(self, event_id: str) -> tuple[Event, Decision] | None:
        """A denial, by the id of its event, if it is still kept."""
        return self._kept.get(event_id)

    def forget_all_but(self, enrolled: Container[str]) -> None:
        """Let go of the beats of anyone who has been erased."""
        for event, _ in list(self._kept.values()):
            if (person := event.person or event.claim) and person.id not in enrolled:
                del self._kept[event.id]


def explain_denial(snapshot: Snapshot, store: Store, event: Event, decision: Decision) -> Payload:
    """A denial with its conclusion and its evidence."""
    conclusion, compared = diagnose(event, decision, snapshot.gallery, snapshot.name)
    return {"event": event.payload(), "conclusion": conclusion} | evidence(
        snapshot, store, decision, compared
    )


def evidence(snapshot: Snapshot, store: Store, decision: Decision, person_id: str | None) -> Payload:
    """A decision's beats and score, beside the references of the given person."""
    return {
        "score": decision.verdict.score,
        "threshold": decision.verdict.threshold,
        "compared_with": snapshot.name(person_id),
        "shapes": shapes(decision.frames),
        "references": references(store.own_people.enrolments(person_id) if person_id else []),
    }


def shapes(frames: Sequence[Frame]) -> list[list[float]]:
    """Frames as JSON carries them, on the scale of a reference."""
    return [row.round(2).tolist() for row in standardised(frames)]


def references(enrolments: Sequence[Enrolment]) -> list[list[float]]:
    """The same for each enrolment's fitted beat."""
    return [enrolment.reference.astype(float).round(2).tolist() for enrolment in enrolments]
