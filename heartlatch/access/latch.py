"""The lock, the door leaf and their alarms."""

from dataclasses import dataclass, field

from heartlatch.access.events import Event, Moment
from heartlatch.access.rules import Policy

FRESH_S = 2.0  # a permit older than this opens nothing: whoever earned it may have gone
PERMITS = {"grant", "exit", "unlock"}
_SETTLE_S = 1.0  # a bolt is still travelling, and a closing leaf bounces


@dataclass(slots=True)
class Latch:
    """One door's lock. Only `permit` unlocks it; time, a closing door and a lockdown lock it again."""

    door: str
    policy: Policy
    lockdown: bool = False
    unlocked: bool = False
    open: bool | None = None  # None without a door contact
    alarms: set[str] = field(default_factory=set)
    _relocks: float = 0.0
    _settled: float = 0.0
    _opened: float = 0.0
    _spent: dict[str, float] = field(default_factory=dict)

    def permit(self, event: Event, issued: float, now: Moment) -> bool:
        """Unlock for an event that is on record, unless it is no permit, stale, used or overruled."""
        self._spent = {id_: tick for id_, tick in self._spent.items() if now.tick - tick <= FRESH_S}
        if event.event_type not in PERMITS or now.tick - issued > FRESH_S or event.id in self._spent:
            return False
        if self.lockdown and event.event_type == "grant":
            return False
        self._spent[event.id] = issued
        self.unlocked, self._relocks = True, now.tick + self.policy.unlock_seconds
        return True

    def honoured(self, event: Event) -> bool:
        """Whether this permit has just unlocked the door."""
        return event.id in self._spent

    def lock_down(self, *, on: bool, now: Moment) -> list[Event]:
        """Start or end a lockdown. The exit button and an operator can still unlock."""
        self.lockdown = on
        if not on:
            return self.all_clear("lockdown", now)
        self._lock(now)
        return self.alarm("lockdown", now)

    def contact(self, *, is_open: bool, now: Moment) -> list[Event]:
        """The door contact's reading. The first one is taken as it is found, with no alarm."""
        was_open, self.open = self.open, is_open
        if is_open == was_open:
            return []
        if is_open:
            self._opened = now.tick
            forced = was_open is False and not self.unlocked and now.tick >= self._settled
            return self.alarm("forced", now) if forced else []
        if was_open:
            self._lock(now)
        return self.all_clear("forced", now) + self.all_clear("held_open", now)

    def tick(self, now: Moment) -> list[Event]:
        """Let time pass."""
        if now.tick >= self._relocks:
            self._lock(now)
        if self.open and not self.unlocked and now.tick - self._opened >= self.policy.held_open_seconds:
            return self.alarm("held_open", now)
        return []

    def alarm(self, name: str, now: Moment, detail: str | None = None, *, again: bool = False) -> list[Event]:
        """Raise an alarm. If it is already raised, only `again` makes another event."""
        if name in self.alarms and not again:
            return []
        self.alarms.add(name)
        return [Event("alarm", name, now.wall, self.door, detail=detail)]

    def all_clear(self, name: str, now: Moment) -> list[Event]:
        """End an alarm, if it is raised."""
        if name not in self.alarms:
            return []
        self.alarms.remove(name)
        return [Event("alarm_cleared", name, now.wall, self.door)]

    def _lock(self, now: Moment) -> None:
        if self.unlocked:
            self.unlocked, self._settled = False, now.tick + _SETTLE_S
