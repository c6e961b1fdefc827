"""`heartlatch check`."""

from typing import Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.batch import each, lead_note
from heartlatch.cli.output import DENIED, result
from heartlatch.models.choice import DEFAULT_MATCHER, MatcherName


def check(
    recordings: options.Recordings,
    claims: Annotated[
        list[str] | None,
        typer.Option("--claim", metavar="NAME", help="Verify this name, as after a badge; repeatable."),
    ] = None,
    scores: Annotated[
        bool, typer.Option("--scores", help="Add every person's score; higher is closer.")
    ] = False,
    matcher: Annotated[MatcherName, typer.Option(help="rrif is the published method.")] = DEFAULT_MATCHER,
    rate: options.Rate = None,
    channel: options.Lead = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Say what a default door would decide, without door rules or side effects."""
    from heartlatch.access.playback import TrackedRecording, track_first_attempt, track_sitting
    from heartlatch.drivers.recordings import stream
    from heartlatch.models.matcher import Question
    from heartlatch.store.roster import Roster

    with options.open_store(state, config) as store:
        snapshot = Roster(store, matcher.build(), caching=False).snapshot
        questions = [Question(store.own_people.get(claim).person.id) for claim in claims or ()] or [
            Question()
        ]

    def track(path: str) -> tuple[str, TrackedRecording, dict[str, float]]:
        recording = stream(path, rate, channel)
        frames = track_sitting(recording.blocks(), recording.rate).frames if scores else []
        attempt = track_first_attempt(recording.blocks(), recording.rate)
        return recording.lead, attempt, snapshot.gallery.scores(frames) if scores else {}

    denied = False
    for path, (lead, attempt, by_id) in each(recordings, track):
        closeness = dict(
            sorted((snapshot.people[person_id].name, score) for person_id, score in by_id.items())
        )
        for question in questions:
            decision = attempt.decision(snapshot.gallery, question)
            verdict, granted = decision.verdict, decision.verdict.reason == "match"
            denied |= not granted
            person, claim = snapshot.name(verdict.person), snapshot.name(question.claim)
            fields: dict[str, object] = {
                "recording": path,
                "lead": lead or None,
                "event_type": "grant" if granted else "deny",
                "person": person,
                "person_id": verdict.person,
                "reason": decision.reason,
                "beats": len(decision.frames),
                "seconds": round(decision.seconds, 2),
            }
            extras = {
                "claim": claim,
                "detail": verdict.detail,
                "scores": closeness if scores else None,
            }
            fields |= {key: value for key, value in extras.items() if value is not None}
            nearest = sorted(closeness, key=closeness.__getitem__, reverse=True)[:5]
            text = (
                f"{path}{f' as {claim}' if claim else ''}: "
                f"{fields['event_type']} {person or decision.reason} "
                f"({fields['beats']} beats, {decision.seconds:.1f} s) {verdict.detail or ''}"
            ).rstrip() + lead_note(lead)
            ranking = "".join(f"\n  {closeness[name]:8.3f}  {name}" for name in nearest)
            result(fields, text + ranking, as_json=as_json)
    raise typer.Exit(DENIED if denied else 0)
