"""The store's people in memory, ready to be matched, and kept in step with the store."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from heartlatch.access.people import Person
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
        verdict = (
            self.gallery.judge(frames, Question(name, _LENIENT), final=True) if name in self.people else None
        )
        return bool(verdict and not verdict.person)


class _Member(NamedTuple):
    revision: str
    person: Person
    template: Template


class Roster:
    """Follows a store. With `caching`, it saves the templates that it had to derive."""

    def __init__(self, store: Store, matcher: Matcher, *, caching: bool = True) -> None:
        self.matcher = self._uncalibrated = matcher
        self._store, self._vault, self._caching = store, store.database.vault, caching
        self._matcher_mark = _mark(matcher)
        self._members: dict[str, _Member] = {}
        self._turn = threading.Lock()
        self.snapshot = self._load(store.database.revision())

    def refresh(self) -> Snapshot:
        """Take up any change, reading only the people who changed."""
        with self._turn:
            if (revision := self._store.database.revision()) != self.snapshot.revision:
                self.snapshot = self._load(revision)
            return self.snapshot

    def _load(self, revision: str) -> Snapshot:
        derived: dict[str, _Member] = {}
        with self._store.database.reading() as connection:
            current = revisions(connection)
            members = {
                name: member for name, member in self._members.items() if current.get(name) == member.revision
            }
            changed = [name for name in current if name not in members]
            cached = (
                (templates.c.person == people.c.name)
                & (templates.c.revision == people.c.revision)
                & (templates.c.matcher == self._matcher_mark)
            )
            query = sa.select(people.c.name, people.c.sealed, templates.c.sealed).outerjoin(templates, cached)
            for names in batches(changed):
                batch = query.where(people.c.name.in_(names))
                for name, profile, sealed in connection.execute(batch).all():
                    person = self._store.own_people.unseal(name, profile)
                    if sealed:
                        template = decode_array(self._vault.unseal(label(templates, name), sealed))
                        members[name] = _Member(current[name], person, template)
                    else:
                        template = self.matcher.template(
                            self._store.own_people.read_enrolments(connection, name)
                        )
                        derived[name] = _Member(current[name], person, template)
        if derived and self._caching:
            self._save(derived)
        self._members = dict(sorted((members | derived).items()))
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

    def _calibrated(self) -> Matcher:
        """The matcher, with the site's own thresholds if it has any."""
        if isinstance(self._uncalibrated, LearnedMatcher) and (
            calibration := stored_calibration(self._store)
        ):
            return LearnedMatcher(self._uncalibrated.encoder, calibration)
        return self._uncalibrated

    def _save(self, members: Mapping[str, _Member]) -> None:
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
    return hashlib.sha256(encode_array(matcher.template([Enrolment(frames, stump, 1.0, "")]))).hexdigest()[
        :16
    ]
