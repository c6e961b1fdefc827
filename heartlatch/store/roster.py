"""The store's people in memory, ready to be matched, and kept in step with the store."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from heartlatch.access.events import Payload
from heartlatch.access.people import Person
from heartlatch.access.playback import Sitting, enrol_on
from heartlatch.access.rules import Calendar
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.errors import StoreError
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.matcher import Gallery, Matcher, Question, Template
from heartlatch.models.tree import NODE, Tree
from heartlatch.store import Store
from heartlatch.store.calibration import stored_calibration
from heartlatch.store.codec import decode_array, encode_array
from heartlatch.store.database import label
from heartlatch.store.mirror import batches, revisions
from heartlatch.store.schema import people, templates

_LENIENT = 0.1  # a false-accept rate at which nearly everyone matches themselves


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The store at one revision. It never changes, so a door reads it without a lock."""

    revision: str
    people: Mapping[str, Person]
    badges: Mapping[str, Person]
    gallery: Gallery
    lockdowns: frozenset[str]  # doors, or "*" for all
    calendar: Calendar | None  # a site's

    def unlike(self, name: str, frames: Sequence[Frame]) -> bool:
        """Whether someone of this name is enrolled, and these frames look like another person's."""
        if name not in self.people:
            return False
        verdict = self.gallery.judge(frames, Question(name, _LENIENT), final=True)
        return bool(verdict and not verdict.person)


class _Member(NamedTuple):
    revision: str
    person: Person
    template: Template


_Members = dict[str, _Member]


class Roster:
    """Follows a store. With `caching`, it saves the templates that it had to derive."""

    def __init__(self, store: Store, matcher: Matcher, *, caching: bool = True) -> None:
        self.matcher = self._uncalibrated = matcher
        self._store, self._vault, self._caching = store, store.database.vault, caching
        self._matcher_mark = _mark(matcher)
        self._members = _Members()
        self._turn = threading.Lock()
        self.snapshot = self._load(store.database.revision())

    def refresh(self) -> Snapshot:
        """Take up any change, reading only the people who changed."""
        with self._turn:
            if (revision := self._store.database.revision()) != self.snapshot.revision:
                self.snapshot = self._load(revision)
            return self.snapshot

    def catch_up(self) -> Snapshot:
        """Take up a change that this host has just made, which in a site must be fetched first."""
        self._store.catch_up()
        return self.refresh()

    def enrol(self, person: Person, sittings: Sequence[Sitting], actor: str, *, replace: bool) -> Payload:
        """Enrol someone on recordings, and say how it went. The snapshot has them after `catch_up`."""
        enrolment, heard = enrol_on(sittings, "file"), [frame for one in sittings for frame in one.heard]
        self._store.people.enrol(person, enrolment, actor, replace=replace, heard=heard)
        unlike = not replace and self.snapshot.unlike(person.name, enrolment.frames)
        return {"person": person.name, "beats": len(enrolment.frames), "unlike_earlier": unlike}

    def _load(self, revision: str) -> Snapshot:
        with self._store.database.reading() as connection:
            current = revisions(connection)
            kept = {name: one for name, one in self._members.items() if current.get(name) == one.revision}
            cached, derived = self._read(connection, [name for name in current if name not in kept])
        if derived and self._caching:
            self._save(derived)
        self._members = dict(sorted((kept | cached | derived).items()))
        self.matcher = self._calibrated()
        everyone = {name: member.person for name, member in self._members.items()}
        return Snapshot(
            revision,
            everyone,
            {person.badge: person for person in everyone.values() if person.badge},
            self.matcher.gallery({name: member.template for name, member in self._members.items()}),
            frozenset(self._store.lockdowns()),
            Calendar.parse(calendar) if (calendar := self._store.notes.get("calendar")) else None,
        )

    def _read(self, connection: sa.Connection, names: Sequence[str]) -> tuple[_Members, _Members]:
        """These people: those whose template was in the cache, and those whose had to be derived."""
        cached, derived, own = _Members(), _Members(), self._store.own_people
        fits = (
            (templates.c.person == people.c.name)
            & (templates.c.revision == people.c.revision)
            & (templates.c.matcher == self._matcher_mark)
        )
        columns = people.c.name, people.c.revision, people.c.sealed, templates.c.sealed
        query = sa.select(*columns).outerjoin(templates, fits)
        for batch in batches(names):
            rows = connection.execute(query.where(people.c.name.in_(batch))).all()
            for name, revision, profile, sealed in rows:
                if sealed:
                    template = decode_array(self._vault.unseal(label(templates, name), sealed))
                else:
                    template = self.matcher.template(own.read_enrolments(connection, name))
                (cached if sealed else derived)[name] = _Member(revision, own.unseal(name, profile), template)
        return cached, derived

    def _calibrated(self) -> Matcher:
        """The matcher, with the site's own thresholds if it has any."""
        if isinstance(self._uncalibrated, LearnedMatcher) and (
            calibration := stored_calibration(self._store)
        ):
            return LearnedMatcher(self._uncalibrated.encoder, calibration)
        return self._uncalibrated

    def _save(self, members: _Members) -> None:
        with suppress(StoreError), self._store.database.writing() as connection:  # a cache can go unsaved
            current = revisions(connection)
            rows = [
                {
                    "person": name,
                    "matcher": self._matcher_mark,
                    "revision": member.revision,
                    "sealed": self._vault.seal(label(templates, name), encode_array(member.template)),
                }
                for name, member in members.items()
                if current.get(name) == member.revision
            ]
            if rows:
                stale = templates.delete().where(templates.c.person == sa.bindparam("name"))
                connection.execute(stale, [{"name": row["person"]} for row in rows])
                connection.execute(templates.insert(), rows)


def _mark(matcher: Matcher) -> str:
    """Tell matchers apart by what they make of a fixed enrolment, so that no version needs raising by hand."""
    frames = tuple(Frame(np.sinc(np.linspace(0, 9 + n / 9, SLOTS)), 0.8 + n / 99) for n in range(8))
    stump = Tree(np.array([(1, 2, 1, 9.5, 0), (-1, -1, 0, 0, 3), (-1, -1, 0, 0, -0.1)], NODE))
    template = matcher.template([Enrolment(frames, stump, 1.0, "")])
    return hashlib.sha256(encode_array(template)).hexdigest()[:16]
