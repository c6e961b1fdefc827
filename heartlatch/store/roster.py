"""The store's people in memory, ready to be matched, and kept in step with the store."""

import hashlib
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, tzinfo
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from heartlatch.access.enrolment_days import enrolled_on_one_day
from heartlatch.access.events import Alarm, Payload
from heartlatch.access.names import fold
from heartlatch.access.people import Person
from heartlatch.access.rules import Calendar, Hold, Rules
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.errors import StoreError
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.matcher import Gallery, Matcher, Template
from heartlatch.store.calibration import stored_calibration
from heartlatch.store.codec import decode_array, encode_array
from heartlatch.store.database import label
from heartlatch.store.notes import ALARMS, CALENDAR
from heartlatch.store.people import Enrolled
from heartlatch.store.profiles import batches, revisions
from heartlatch.store.records import Records
from heartlatch.store.schema import enrolments, people, templates

_ENROLMENTS = sa.select(*enrolments.c["person", "id", "created", "adapted"])


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The store at one revision. It never changes, so a door reads it without a lock."""

    revision: str
    people: Mapping[str, Person]  # by id, as in the gallery
    badges: Mapping[str, Person]
    ambiguous: frozenset[str]  # folded names that mean more than one person or group
    gallery: Gallery
    lockdowns: frozenset[str]  # doors, or "*" for all
    alarms: Mapping[Alarm, str]  # each with what to do about it
    calendar: Calendar | None  # a site's
    unenrolled: frozenset[str]  # the ids of the people who are not in the gallery
    holds: Mapping[str, Hold]
    enrolment_times: Mapping[str, Sequence[str]]  # when an operator has enrolled each person
    _enrolled_once: dict[tzinfo | None, list[tuple[date, str]]] = field(
        default_factory=dict, init=False, compare=False
    )

    def enrolled_once(self, zone: tzinfo | None) -> list[tuple[date, str]]:
        """`enrolled_on_one_day` for these people, which is worked out only once."""
        if zone not in self._enrolled_once:
            self._enrolled_once[zone] = enrolled_on_one_day(self.enrolment_times, zone)
        return self._enrolled_once[zone]

    def name(self, person_id: str | None) -> str | None:
        """The name that goes with an id, if anyone has it."""
        person = self.people.get(person_id or "")
        return person.name if person else None

    def rules(self, calendar: Calendar) -> Rules:
        """What doors decide by. The given calendar counts unless a site has one."""
        return Rules(
            self.people,
            self.badges,
            self.calendar or calendar,
            self.lockdowns,
            self.ambiguous,
            self.alarms,
            fewest_frames=self.gallery.fewest_frames,
            unenrolled=self.unenrolled,
            holds=self.holds,
        )

    def outcome(self, enrolled: Enrolled, questions: Sequence[str] = ()) -> Payload:
        """How an enrolment went, with the names of those who are too close to the person to tell apart."""
        person = enrolled.person
        return {
            "person": person.name,
            "person_id": person.id,
            "beats": enrolled.beats,
            "unlike_earlier": enrolled.forced,
            "advice": [*enrolled.advice, *questions],
            "lookalikes": sorted(self.people[other].name for other in self.gallery.lookalikes(person.id)),
        }


class _Member(NamedTuple):
    revision: str
    person: Person
    enrolments: frozenset[str]  # their ids
    times: Sequence[str]  # of those that an operator made
    template: Template | None  # None if they have no heartbeat enrolled


_Members = dict[str, _Member]


class Roster:
    """Follows a store. With `caching`, it saves the templates that it had to derive."""

    def __init__(self, store: Records, matcher: Matcher, *, caching: bool = True) -> None:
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
                self._store.database.on_revision()  # in case the file was overwritten with an older one
                self.snapshot = self._load(revision)
            return self.snapshot

    def catch_up(self) -> Snapshot:
        """Take up a change that this host has just made, which in a site must be fetched first."""
        self._store.catch_up()
        return self.refresh()

    def _load(self, revision: str) -> Snapshot:
        with self._store.database.reading() as connection:
            current = revisions(connection)
            kept = {
                person_id: one
                for person_id, one in self._members.items()
                if current.get(person_id) == one.revision
            }
            cached, derived = self._read(
                connection, [person_id for person_id in current if person_id not in kept]
            )
        if derived and self._caching:
            self._save(derived)
        self._members = dict(sorted((kept | cached | derived).items()))
        self.matcher = self._calibrated()
        everyone = {person_id: member.person for person_id, member in self._members.items()}
        enrolled = {id_: one.template for id_, one in self._members.items() if one.template is not None}
        return Snapshot(
            revision,
            everyone,
            {number: one for one in everyone.values() for number in one.numbers + one.lost_numbers},
            ambiguous_names(everyone.values()),
            self.matcher.gallery(enrolled),
            frozenset(self._store.lockdowns()),
            {Alarm(name): text for name, text in (self._store.notes.get(ALARMS) or {}).items()},
            Calendar.parse(calendar) if (calendar := self._store.notes.get(CALENDAR)) else None,
            frozenset(everyone.keys() - enrolled.keys()),
            self._store.holds.standing(),
            {person_id: member.times for person_id, member in self._members.items()},
        )

    def _read(self, connection: sa.Connection, ids: Sequence[str]) -> tuple[_Members, _Members]:
        """These people: those whose template was in the cache, and the others."""
        cached, derived, own = _Members(), _Members(), self._store.own_people
        fits = (
            (templates.c.person == people.c.id)
            & (templates.c.revision == people.c.revision)
            & (templates.c.matcher == self._matcher_mark)
        )
        columns = people.c.id, people.c.revision, people.c.sealed, templates.c.sealed
        query = sa.select(*columns).outerjoin(templates, fits)
        for batch in batches(ids):
            sources, times = defaultdict[str, frozenset[str]](frozenset), defaultdict[str, list[str]](list)
            for row in connection.execute(_ENROLMENTS.where(enrolments.c.person.in_(batch))):
                sources[row.person] |= {row.id}
                if not row.adapted:
                    times[row.person].append(row.created)
            rows = connection.execute(query.where(people.c.id.in_(batch))).all()
            for person_id, revision, profile, sealed in rows:
                known, theirs = self._members.get(person_id), sources[person_id]
                if not theirs:
                    template = None
                elif known and known.enrolments == theirs:  # or an import would have thousands derived again
                    template = known.template
                elif sealed:
                    template = decode_array(self._vault.unseal(label(templates, person_id), sealed))
                else:
                    template = self.matcher.template(own.read_enrolments(connection, person_id))
                person = self._store.profiles.unseal(person_id, profile)
                member = _Member(revision, person, theirs, times[person_id], template)
                (derived if theirs and not sealed else cached)[person_id] = member
        return cached, derived

    def _calibrated(self) -> Matcher:
        """The matcher, with the site's own thresholds if it has any."""
        if isinstance(self._uncalibrated, LearnedMatcher) and (
            calibration := stored_calibration(self._store)
        ):
            return LearnedMatcher(self._uncalibrated.model, calibration)
        return self._uncalibrated

    def _save(self, members: _Members) -> None:
        with suppress(StoreError), self._store.database.writing() as connection:  # a cache can go unsaved
            current = revisions(connection)
            rows = [
                {
                    "person": person_id,
                    "matcher": self._matcher_mark,
                    "revision": member.revision,
                    "sealed": self._vault.seal(label(templates, person_id), encode_array(member.template)),
                }
                for person_id, member in members.items()
                if member.template is not None and current.get(person_id) == member.revision
            ]
            if rows:
                stale = templates.delete().where(templates.c.person == sa.bindparam("name"))
                connection.execute(stale, [{"name": row["person"]} for row in rows])
                connection.execute(templates.insert(), rows)


def ambiguous_names(everyone: Collection[Person]) -> frozenset[str]:
    """No change makes such a name, but a store from before names were folded may have some."""
    names = Counter(fold(person.name) for person in everyone)
    names.update({fold(group) for group in {group for person in everyone for group in person.groups}})
    return frozenset(name for name, count in names.items() if count > 1)


def _mark(matcher: Matcher) -> str:
    """Tell matchers apart by what they make of a fixed enrolment, so that no version needs raising by hand."""
    frames = tuple(Frame(np.sinc(np.linspace(0, 9 + n / 30, SLOTS)), 0.6 + n / 40) for n in range(20))
    template = matcher.template([Enrolment(frames, "")])
    return hashlib.sha256(encode_array(template)).hexdigest()[:16]
