"""A door on a fake clock, whose requests are answered by the test."""

from dataclasses import replace
from datetime import UTC, datetime

from heartlatch.access import messages
from heartlatch.access.door import Door
from heartlatch.access.events import Moment
from heartlatch.access.lockout import Lockouts
from heartlatch.access.people import Person
from heartlatch.access.playback import track_recording
from heartlatch.access.replay import trace
from heartlatch.access.rules import Policy, Rules
from heartlatch.ecg.tracker import Beat
from heartlatch.models.matcher import MatchRequest, Verdict
from rig.programs import ALICE

ANN, BOB = Person(name="ann", badge="1"), Person(name="bob", badge="2")
SUE = Person(name="sue", badge="3", suspended=True)
RULES = Rules({one.id: one for one in (ANN, BOB, SUE)}, {one.badge: one for one in (ANN, BOB, SUE)})
TOUCH = track_recording(ALICE.record(12).samples, 250).tracker_events  # a contact, its beats and a release
FRAMES = [event.frame for event in TOUCH if isinstance(event, Beat)]
NEEDED = 3  # frames, after which the pretended matcher is sure


def at(tick):
    return Moment(tick, datetime.fromtimestamp(1_800_000_000 + tick, UTC))


class DrivenDoor:
    """Answers each request at once, except for the kinds in `slow`, which wait in `held` for `release`."""

    def __init__(self, rules=RULES, **policy):
        policy = Policy.parse({"sensor": "s", "allow": ["ann", "sue"]} | policy)
        self.door, self.rules, self.tick = Door("front", policy, Lockouts()), rules, 0.0
        self.heart, self.history, self.disk_failure = None, trace([]), None
        self.actions, self.held, self.slow = [], [], ()

    def tell(self, *inputs):
        for message in inputs:
            actions = self.door.handle(message, at(self.tick), self.rules)
            self.actions += actions
            for action in actions:
                if isinstance(action, self.slow):
                    self.held.append(action)
                else:
                    self.answer(action)
        return self

    def answer(self, action):
        match action:
            case MatchRequest(frames=frames) if len(frames) >= NEEDED:
                verdict = Verdict("match", self.heart.id) if self.heart else Verdict("no_match")
                self.tell(messages.MatchResult(action, verdict))
            case MatchRequest(final=final):
                self.tell(messages.MatchResult(action, Verdict("poor_signal") if final else None))
            case messages.HistoryRequest():
                self.tell(messages.HistoryResult(action, self.history))
            case messages.Record():
                self.tell(messages.Recorded(action, self.disk_failure))

    def release(self):
        held, self.held, self.slow = self.held, [], ()
        for action in held:
            self.answer(action)
        return self

    def wait(self, seconds):
        """Like a runner, it gives the door a tick only when one is due."""
        self.tick += seconds
        return self.tell(messages.Tick()) if self.tick >= self.door.due else self

    def change(self, **rules):
        self.rules = replace(self.rules, **rules)
        return self.tell(messages.Tick())

    def badge(self, number):
        return self.tell(messages.Badge(number, 0, touching=False))

    def touch(self, heart, events=TOUCH):
        self.heart = heart
        return self.tell(*events)

    def enter(self):
        """Ann shows her badge and touches the sensor."""
        return self.badge("1").touch(ANN)

    def did(self, kind):
        return [action for action in self.actions if isinstance(action, kind)]

    @property
    def events(self):
        records = self.did(messages.Record | messages.RecordLater)
        return [f"{record.event.event_type} {record.event.reason}" for record in records]

    @property
    def prompts(self):
        return [show.state["prompt"] for show in self.did(messages.Show)]

    @property
    def unlocks(self):
        return self.did(messages.Unlock)
