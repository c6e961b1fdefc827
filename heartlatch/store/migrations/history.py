"""Working out who was who in an audit trail whose records held only names.

A name may have been borne by several people, and a person may have had several names. The trail's records of
enrolments, renames and erasures tell which, and the times of the stored enrolments tell who is still there.
"""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

_CHANGES = {"enrol", "adapt", "change", "drop", "erase"}
_RENAME = re.compile(
    r"(?:^|, )name=(.*?)(?:$|, (?:badge(?:,|$)|(?:groups|suspended|valid_\w+|consent)=))", re.DOTALL
)
_SHARED = ""  # the scope of the names of a site, or of a host that has never joined one


class Act(NamedTuple):
    """An admin record, and the chain that it is in."""

    host: str
    event: dict[str, Any]


@dataclass(eq=False, slots=True)
class Bearer:
    """One person, as far as the trail shows."""

    origin: str  # something that only they have, from which an id can be made
    names: list[str] = field(default_factory=list)
    events: dict[str, str] = field(default_factory=dict)  # the time of each admin record of theirs, by its id
    enrolled: list[str] = field(default_factory=list)  # the times of those that enrolled them
    erased: bool = False
    restored: str | None = None  # the time of a restore, if they are whoever it left with their name
    present_name: str | None = None  # if they are still in the store


class History:
    """Who bore each name at each time."""

    def __init__(self, acts: Sequence[Act]) -> None:
        self.bearers: list[Bearer] = []
        self._tenures = defaultdict[tuple[str, str], list[tuple[str, Bearer]]](list)  # by scope and name
        self._living: dict[tuple[str, str], Bearer] = {}
        self._by_event: dict[str, Bearer] = {}
        self._by_name = defaultdict[str, list[Bearer]](list)
        self._joined = _times_of_joining(acts)
        self._backed_up: dict[tuple[str, str], Bearer | None] | None = None  # None where the backups disagree
        for (host, event), following in zip_longest(acts, acts[1:]):
            scope = self._scope(host, event["time"])
            if event["reason"] == "join":
                self._join(event["time"])
            # A restore with no detail is one of the people, not of the whole store.
            elif event["reason"] == "restore" and not event.get("detail"):
                self._restore(scope, event["time"])
            elif event["reason"] == "backup" and not (following and following.event["reason"] == "restore"):
                self._back_up()
            elif event["person"]:
                self._follow(scope, event)

    def place(self, name: str, enrolled: Sequence[str], *, whole: bool) -> list[Bearer]:
        """Find a person who is in the store, given the times of their supervised enrolments.

        A trail that is not `whole` lacks a site's changes, so an older record of the name may be someone else's.
        """
        records = sorted(
            ((time, one) for one in self._by_name[name] for time in one.enrolled), key=lambda pair: pair[0]
        )
        firsts = (next((one for time, one in records if time >= created), None) for created in enrolled)
        found = [one for one in dict.fromkeys(firsts) if one and not one.present_name]
        if not found:
            latest = self.bearer(_SHARED, name, "9999") if whole else None
            found = [latest if latest and not latest.present_name else self._new(name)]
        tenures, since = self._tenures[_SHARED, name], min(enrolled, default="")
        # Whoever a restore left with this name, if they were enrolled by then.
        for _, one in reversed(tenures):
            if one not in found and not (one.restored and since < one.restored and not one.present_name):
                break
            found.append(one)
        if not tenures or tenures[-1][1] not in found:  # renamed in the site
            self._begin(_SHARED, name, since, found[0])
        for one in found:
            one.present_name = name
        return [*dict.fromkeys(found)]

    def bearer(self, host: str, name: str, time: str, event_id: str = "") -> Bearer:
        """Whom a record of a chain meant by a name."""
        if event_id in self._by_event:
            return self._by_event[event_id]
        tenures = self._tenures[self._scope(host, time), name]
        if not tenures or time < tenures[0][0]:
            tenures.insert(0, ("", self._new(name, event_id)))
        return tenures[bisect_right(tenures, time, key=lambda tenure: tenure[0]) - 1][1]

    def _follow(self, scope: str, event: dict[str, Any]) -> None:
        name, time, act = event["person"], event["time"], event["reason"]
        if not (one := self._living.get((scope, name))):
            earlier = self._tenures[scope, name]
            one = earlier[-1][1] if earlier and act != "enrol" else self._new(name, event["id"])
            self._begin(scope, name, time if earlier else "", one)  # the first enrolment may have been pruned
        one.events[event["id"]], self._by_event[event["id"]] = time, one
        if act == "enrol":
            one.enrolled.append(time)
        elif act == "erase":
            self._living.pop((scope, name)).erased = True
        elif act == "change" and (new := new_name(event)):
            self._begin(scope, new, time, self._living.pop((scope, name)))

    def _back_up(self) -> None:
        earlier = self._living if self._backed_up is None else self._backed_up
        self._backed_up = {
            key: earlier.get(key) if earlier.get(key) is self._living.get(key) else None
            for key in earlier.keys() | self._living.keys()
        }

    def _restore(self, scope: str, time: str) -> None:
        """The trail does not say which backup it was, so a name is certain only if all of them agree on it."""
        restored = dict(self._backed_up or dict.fromkeys(self._living))
        self._back_up()  # the copy that a restore makes first
        self._living = {key: one for key, one in self._living.items() if key[0] != scope}
        for (its_scope, name), one in restored.items():
            if its_scope == scope and one:
                self._begin(scope, name, time, one)
                one.erased = False
            elif its_scope == scope:
                self._tenures[scope, name].append((time, unknown := self._new(name, f"{name} {time}")))
                unknown.restored = time

    def _join(self, time: str) -> None:
        for scope, name in [key for key in self._living if self._joined.get(key[0]) == time]:
            one = self._living.pop((scope, name))
            self._begin(_SHARED, name, time if self._tenures[_SHARED, name] else "", one)

    def _scope(self, host: str, time: str) -> str:
        return host if time < self._joined.get(host, "") else _SHARED

    def _new(self, name: str, origin: str = "") -> Bearer:
        self.bearers.append(one := Bearer(origin or name, [name]))
        self._by_name[name].append(one)
        return one

    def _begin(self, scope: str, name: str, time: str, one: Bearer) -> None:
        tenures = self._tenures[scope, name]
        tenures.append((max(time, tenures[-1][0] if tenures else ""), one))
        self._living[scope, name] = one
        if name not in one.names:
            one.names.append(name)
            self._by_name[name].append(one)


def new_name(event: dict[str, Any]) -> str | None:
    """The name that a record of a change has given to its person, if another than they had."""
    match = _RENAME.search(event.get("detail") or "")
    name = match and unicodedata.normalize("NFC", match[1]).strip()
    return name if name != event["person"] else None


def _times_of_joining(acts: Iterable[Act]) -> dict[str, str]:
    """When each host that had people of its own joined the site: at the first join after its last change."""
    joined: dict[str, str] = {}
    waiting: set[str] = set()
    for host, event in acts:
        if event["reason"] == "join":
            joined |= dict.fromkeys(waiting - {host}, event["time"])
            waiting.clear()
        elif event["reason"] in _CHANGES:
            waiting.add(host)
    return joined
