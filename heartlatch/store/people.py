"""What operators and doors do to people. Every change is one transaction, with its audit record."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple
from uuid import uuid4

import sqlalchemy as sa

from heartlatch.access.changes import person_changes
from heartlatch.access.events import AdminAct, Event, admin_act, timestamp
from heartlatch.access.names import plain
from heartlatch.access.people import BadgeState, Consent, Listing, Person, badge_number
from heartlatch.access.people_list import Edit
from heartlatch.access.replay import trace
from heartlatch.access.validity import has_passed
from heartlatch.ecg.frames import Frame
from heartlatch.errors import AnotherHeartError, EnrolmentError, FieldError, NotFoundError, StoreError
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned.advice import advice_on
from heartlatch.models.learned.same_person import is_another_heart
from heartlatch.store.allow_lists import UNCONFIRMED, AllowLists, Approval, KnownGroup
from heartlatch.store.audit import Audit
from heartlatch.store.codec import decode_enrolment, encode_enrolment
from heartlatch.store.conflicts import Conflicts
from heartlatch.store.database import Database, label
from heartlatch.store.door_rules import calendar_from, doors_from
from heartlatch.store.profiles import Profile, Profiles
from heartlatch.store.revocations import Revocations
from heartlatch.store.schema import badges, enrolments, memberships, people, templates
from heartlatch.store.traces import Traces

MAX_ENROLMENTS = 10  # of one person, made by an operator
MAX_ADAPTED = 3  # and learned at a door; a new one replaces the oldest
_MAX_HEARD = 1000  # frames of a sitting that the replay guard remembers
_PATIENCE_S = 10.0  # for a reader of the store to finish
_APOSTROPHE = re.compile("['`\u2018\u2019\u02bc]")  # keyboards and spreadsheets differ in which they write


class Enrolled(NamedTuple):
    """Whom an enrolment was added to."""

    person: Person
    beats: int
    forced: bool  # although the heartbeat seems to be someone else's
    advice: list[str]  # why the sitting may serve badly, and what to do


class People:
    """Everyone whom the store knows. `who` is a person's id or name, and `actor` says who makes a change."""

    def __init__(self, database: Database, audit: Audit, revocations: Revocations, lists: AllowLists) -> None:
        self._database, self._vault, self._audit = database, database.vault, audit
        self._revocations, self._lists = revocations, lists
        self.before_change: Callable[[], None] = lambda: None  # raises if this database must not be changed
        self._profiles, self._traces = Profiles(database.vault), Traces(database)

    def search(
        self, text: str = "", limit: int | None = None, offset: int = 0, also: Collection[str] = ()
    ) -> list[Listing]:
        """The people whose name or group holds this text, or whose badge or employee number it is, by name.

        Those with the ids in `also` are found too.
        """
        pattern = "%" + _APOSTROPHE.sub("_", re.sub(r"[%_/]", r"/\g<0>", plain(text))) + "%"
        in_group = sa.select(memberships.c.person).where(memberships.c.plain.like(pattern, "/"))
        found = people.c.plain.like(pattern, "/") | people.c.id.in_(in_group) | people.c.id.in_(also)
        found |= people.c.employee == self._profiles.employee_mac(text)
        with suppress(ValueError):
            mac = self._profiles.badge_mac(badge_number(text))
            found |= people.c.id.in_(sa.select(badges.c.person).filter_by(mac=mac))
        with self._database.reading() as connection:
            return self._profiles.listings(
                connection, people.select().where(found).limit(limit).offset(offset)
            )

    def get(self, who: str) -> Listing:
        """One person."""
        with self._database.reading() as connection:
            return self._profiles.find(connection, who)

    def enrolments(self, who: str) -> list[Enrolment]:
        """A person's enrolments, oldest first."""
        with self._database.reading() as connection:
            return self.read_enrolments(connection, self._profiles.id_of(connection, who) or "")

    def read_enrolments(self, connection: sa.Connection, person_id: str) -> list[Enrolment]:
        """The same, within a transaction."""
        query = sa.select(enrolments.c.sealed).filter_by(person=person_id).order_by(enrolments.c.created)
        bound = label(enrolments, person_id)
        return [decode_enrolment(self._vault.unseal(bound, sealed)) for sealed in connection.scalars(query)]

    def preview(self, person: Person, *, replace: bool, approval: Approval) -> Listing | None:
        """Raise whatever `enrol` would refuse apart from the heartbeat, and return the person if they are known."""
        with self._database.reading() as connection:
            return self._plan(connection, person, approval, replace=replace)[0]

    def enrol(  # noqa: PLR0913
        self,
        person: Person,
        enrolment: Enrolment,
        actor: str,
        *,
        replace: bool = False,
        force: bool = False,
        heard: Sequence[Sequence[Frame]] = (),
        flawed: Sequence[Frame] = (),
        approval: Approval = UNCONFIRMED,
    ) -> Enrolled:
        """Add an enrolment, and the person if they are new. Of a known person, only the fields given change.

        A person who is given with an id must still exist. `heard` has the usable frames of each recording,
        which the enrolment may not all have kept. The replay guard remembers those and the `flawed` ones.
        """
        heard = heard or [enrolment.frames]
        with self.writing() as connection:
            before, after = self._plan(connection, person, approval, replace=replace)
            doubt = self._doubt(connection, after, enrolment, heard)
            if doubt and not force:
                raise AnotherHeartError(doubt)
            after = _with_consent(after, actor) if "consent" in person.model_fields_set else after
            self._profiles.reduce(
                connection, after.id, Listing(after, before.entries if before and not replace else [])
            )
            self._add(connection, after.id, enrolment)
            frames = [*chain(*heard, flawed)][:_MAX_HEARD]
            self._traces.add(connection, after.id, trace(frames), "enrolment")
            notes = [word for word, applies in (("forced", doubt), ("replacing all", replace)) if applies]
            self._record(
                connection, before, after.id, admin_act("enrol", actor, detail=", ".join(notes) or None)
            )
        if replace:
            self._database.scrub(_PATIENCE_S)
        return Enrolled(after, len(enrolment.frames), bool(doubt), advice_on(enrolment))

    def adapt(self, who: str, enrolment: Enrolment, actor: str, vouchers: Collection[str]) -> None:
        """Add an enrolment that a door has learned, if the enrolments with these ids are still there."""
        with self._changing(who, "adapt", actor) as (connection, listing):
            if not {entry.id for entry in listing.entries}.issuperset(vouchers):
                raise EnrolmentError("An enrolment that vouched for this touch has been dropped.")
            oldest = [entry for entry in listing.entries if entry.adapted][: 1 - MAX_ADAPTED]
            kept = [entry for entry in listing.entries if entry not in oldest]
            self._profiles.reduce(connection, listing.person.id, Listing(listing.person, kept))
            self._add(connection, listing.person.id, enrolment)

    def add(self, fields: Mapping[str, object], actor: str, approval: Approval = UNCONFIRMED) -> Listing:
        """Add a person who has no heartbeat enrolled, or none yet."""
        person = Person.parse({"name": fields.get("name")}).changed(fields)
        with self.writing() as connection:
            person = _with_consent(self._checked(connection, Edit(None, person), approval), actor)
            self._profiles.put(connection, Profile(person))
            self._record(connection, None, person.id, admin_act("add", actor))
        return Listing(person, [])

    def change(
        self, who: str, changes: Mapping[str, object], actor: str, approval: Approval = UNCONFIRMED
    ) -> Listing:
        """Change some of a person's fields, their name included."""

        def changed(person: Person) -> Person:
            return (
                _with_consent(person.changed(changes), actor)
                if "consent" in changes
                else person.changed(changes)
            )

        return self._edit(who, changed, admin_act("change", actor), approval)

    def set_badge(self, who: str, badge: str, state: BadgeState, actor: str) -> Listing:
        """Give a person one more badge, report one lost, or take one back."""
        return self._edit(who, lambda person: person.with_badge(badge, state), admin_act("change", actor))

    def clear_lockout(self, who: str, actor: str) -> Listing:
        """Let all of a person's badges be tried again, at every host."""

        def cleared(person: Person) -> Person:
            return person.model_copy(update={"lockouts_cleared": person.lockouts_cleared + 1})

        return self._edit(who, cleared, admin_act("clear_lockout", actor))

    def questions(self, groups: Collection[str], approval: Approval) -> list[str]:
        """Question those of these groups that no door lists, and that only one person has."""
        shared = sa.select(memberships.c.name).group_by(memberships.c.name).having(sa.func.count() > 1)
        with self._database.reading() as connection:
            return (
                self._lists.questions(connection, groups, {*connection.scalars(shared)}, approval)
                if groups
                else []
            )

    def groups(self) -> list[KnownGroup]:
        """Every group that someone is in, or that a door lists."""
        counts = sa.select(memberships.c.name, sa.func.count()).group_by(memberships.c.name)
        with self._database.reading() as connection:
            return self._lists.groups(connection, dict(connection.execute(counts).all()))

    def pin_warnings(self, person: Person) -> list[str]:
        """Say why this person's PIN would open nothing."""
        with self._database.reading() as connection:
            settings = self._lists.door_rules.settings(connection)
        doors, now = doors_from(settings), datetime.now(UTC).astimezone(calendar_from(settings).timezone)
        obstacles = {
            "A PIN follows a badge, and they have none. Give them one.": not person.badges,
            "The end of that PIN has already passed.": has_passed(person.pin_until, now),
            "No door is set up to take PINs.": doors and not any(door.pin for door in doors.values()),
        }
        return [text for text, applies in obstacles.items() if applies]

    def writing(self) -> AbstractContextManager[sa.Connection]:
        """A transaction in which people may be changed."""
        self.before_change()
        return self._database.writing(revise=True)

    def save(self, connection: sa.Connection, edits: Sequence[Edit]) -> None:
        """Write edits that have been checked, and revoke what they take away."""
        self._profiles.put(connection, *(Profile(after) for _, after in edits))
        pairs = [(before, Listing(after, before.entries)) for before, after in edits if before]
        self._revocations.record_changes(connection, pairs)

    def drop(self, who: str, enrolment_id: str | None, actor: str) -> int:
        """Remove one enrolment, with what it has vouched for, or else all that doors have learned.

        Returns how many that were.
        """
        with self._changing(who, "drop", actor, enrolment_id or "adapted") as (connection, listing):
            name, supervised = listing.person.name, [entry for entry in listing.entries if not entry.adapted]
            left = listing.without(enrolment_id) if enrolment_id else Listing(listing.person, supervised)
            if enrolment_id and left == listing:
                raise StoreError(f"{name} has no enrolment {enrolment_id!r}. `people show` lists them.")
            if listing.entries and not left.entries:
                raise StoreError(
                    f"That is the last supervised enrolment of {name}. Enrol them again, or erase them."
                )
            self._profiles.reduce(connection, listing.person.id, left)
        self._database.scrub(_PATIENCE_S)
        return len(listing.entries) - len(left.entries)

    def erase(self, who: str, actor: str, approval: Approval = UNCONFIRMED) -> Person:
        """Remove a person, their name and every byte derived from their heartbeat."""
        try:
            with self.writing() as connection:
                # A namesake whom a restore has removed may be the same person, and goes with them.
                listings = [Listing(person, []) for person in self._profiles.removed(connection, who)]
                if self._profiles.id_of(connection, who) or not listings:
                    listings.append(self._profiles.find(connection, who))
                for listing in listings:
                    self._lists.check(connection, [(listing.person, None)], approval)
                    self._profiles.reduce(connection, listing.person.id, None)
                    self._record(connection, listing, listing.person.id, admin_act("erase", actor))
        finally:  # so that repeating an erasure finishes one that was cut short
            scrubbed = self._database.scrub(_PATIENCE_S)
        if not scrubbed:
            raise StoreError(
                f"{who} is erased, but another program is reading the store, so the old bytes stay in its log. "
                "Close that program and repeat the command."
            )
        return listing.person

    def _edit(
        self, who: str, changed: Callable[[Person], Person], act: Event, approval: Approval = UNCONFIRMED
    ) -> Listing:
        with self.writing() as connection:
            before = self._profiles.find(connection, who)
            person = self._checked(connection, Edit(before, changed(before.person)), approval)
            self._profiles.put(connection, Profile(person))
            self._record(connection, before, person.id, act)
        return Listing(person, before.entries)

    @contextmanager
    def _changing(
        self, who: str, act: AdminAct, actor: str, detail: str | None = None
    ) -> Iterator[tuple[sa.Connection, Listing]]:
        with self.writing() as connection:
            listing = self._profiles.find(connection, who)
            yield connection, listing
            self._record(connection, listing, listing.person.id, admin_act(act, actor, detail=detail))

    def _record(self, connection: sa.Connection, before: Listing | None, person_id: str, act: Event) -> None:
        """Finish a change: drop what was derived, and note what was revoked, what has changed and who did it."""
        connection.execute(templates.delete().filter_by(person=person_id))
        after = self._profiles.get(connection, person_id)
        if before and act.reason != "adapt":  # a door revokes nothing, and lifts nothing
            self._revocations.record_changes(connection, [(before, after)])
        if known := before or after:
            act = dataclasses.replace(
                act, time=datetime.now(UTC), person=known.person, changes=person_changes(before, after)
            )
            self._audit.append(connection, act)

    def _plan(
        self, connection: sa.Connection, given: Person, approval: Approval, *, replace: bool
    ) -> tuple[Listing | None, Person]:
        """Whom an enrolment is for, if they are known, and their profile after it."""
        fields = given.model_dump(exclude_unset=True, exclude={"id", "name"})
        by_id = "id" in given.model_fields_set
        known = self._profiles.get(
            connection, given.id if by_id else self._profiles.id_of(connection, given.name)
        )
        if not known:
            if by_id:
                raise NotFoundError(f"{given.name} has been erased. To enrol them anew, start again.")
            return None, self._checked(
                connection, Edit(None, Person(name=given.name).changed(fields)), approval
            )
        name = known.person.name
        if given.badges and {*given.numbers} <= {*known.person.numbers}:
            del fields["badges"]  # they keep their other ones
        elif given.badges and known.person.badges and not replace:
            raise StoreError(
                f"Someone called {name} is already enrolled, with another badge. If this is another "
                "person, choose another name; otherwise use `people badge add`."
            )
        if not replace and sum(not entry.adapted for entry in known.entries) >= MAX_ENROLMENTS:
            raise StoreError(f"{name} has {MAX_ENROLMENTS} enrolments, the limit. Drop one, or replace all.")
        return known, self._checked(connection, Edit(known, known.person.changed(fields)), approval)

    def _doubt(
        self,
        connection: sa.Connection,
        person: Person,
        enrolment: Enrolment,
        heard: Sequence[Sequence[Frame]],
    ) -> str | None:
        """Why these recordings seem not to be this person's, if they do."""
        several = heard if len(heard) > 1 else ()
        known = [one.frames for one in self.read_enrolments(connection, person.id) if not one.adapted]
        if known and any(is_another_heart(known, frames) for frames in (enrolment.frames, *several)):
            return f"This heartbeat is clearly not that of {person.name}, as enrolled earlier. Nothing was saved."
        if not known and any(is_another_heart([max(heard, key=len)], frames) for frames in several):
            return "These recordings are clearly not all of one heart. Nothing was saved."
        return None

    def _checked(self, connection: sa.Connection, edit: Edit, approval: Approval) -> Person:
        """The person with each group in its usual spelling, unless the change would confuse a door."""
        conflicts = Conflicts(connection, self._profiles, [edit])
        for conflict in conflicts:
            raise FieldError(conflict.field, conflict.message)
        edit = conflicts.respelled(edit)
        self._lists.check(connection, [edit.persons], approval)
        return edit.after

    def _add(self, connection: sa.Connection, person_id: str, enrolment: Enrolment) -> None:
        row = {
            "id": uuid4().hex[:12],
            "person": person_id,
            "created": timestamp(datetime.now(UTC)),
            "sensor": enrolment.sensor,
            "beats": len(enrolment.frames),
            "adapted": enrolment.adapted,
            "sealed": self._vault.seal(label(enrolments, person_id), encode_enrolment(enrolment)),
        }
        connection.execute(enrolments.insert(), row)


def _with_consent(person: Person, actor: str) -> Person:
    """The person with their present consent added to its history."""
    if not (person.consent or person.consents):
        return person
    entry = Consent(text=person.consent, time=timestamp(datetime.now(UTC)), actor=actor)
    return person.model_copy(update={"consents": (*person.consents, entry)})
