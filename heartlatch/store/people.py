"""What operators and doors do to people. Every change is one transaction, with its audit record."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple
from uuid import uuid4

import sqlalchemy as sa

from heartlatch.access.events import AdminAct, admin_act, timestamp
from heartlatch.access.names import EVERYONE, fold
from heartlatch.access.people import Consent, Listing, Person, badge_number
from heartlatch.access.replay import trace
from heartlatch.ecg.frames import Frame
from heartlatch.errors import AnotherHeartError, EnrolmentError, NotFoundError, StoreError
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned.advice import advice_on
from heartlatch.models.learned.same_person import is_another_heart
from heartlatch.store.allow_lists import AllowLists, Approval
from heartlatch.store.audit import Audit
from heartlatch.store.codec import decode_enrolment, encode_enrolment
from heartlatch.store.database import Database, label
from heartlatch.store.profiles import Profiles
from heartlatch.store.revocations import Revocations
from heartlatch.store.schema import enrolments, memberships, people, templates
from heartlatch.store.traces import Traces

MAX_ENROLMENTS = 10  # of one person, made by an operator
MAX_ADAPTED = 3  # and learned at a door; a new one replaces the oldest
_MAX_HEARD = 1000  # frames of a sitting that the replay guard remembers
_PATIENCE_S = 10.0  # for a reader of the store to finish


class Enrolled(NamedTuple):
    """Whom an enrolment was added to."""

    person: Person
    beats: int
    forced: bool  # although the heartbeat seems to be someone else's
    advice: list[str]  # why the sitting may serve badly, and what to do


class People:
    """Everyone who is enrolled. `who` is a person's id or name, and `actor` says who makes a change."""

    def __init__(self, database: Database, audit: Audit, revocations: Revocations, lists: AllowLists) -> None:
        self._database, self._vault, self._audit = database, database.vault, audit
        self._revocations, self._lists = revocations, lists
        self.before_change: Callable[[], None] = lambda: None  # raises if this database must not be changed
        self._profiles, self._traces = Profiles(database.vault), Traces(database)

    def search(self, text: str = "", limit: int | None = None, offset: int = 0) -> list[Listing]:
        """The people whose name holds this text, or whose badge or group it is, by name."""
        in_group = people.c.id.in_(sa.select(memberships.c.person).filter_by(folded=fold(text)))
        found = people.c.folded.contains(fold(text), autoescape=True) | in_group
        with suppress(ValueError):
            found |= people.c.badge == self._profiles.badge_mac(badge_number(text))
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
        approval: Approval = Approval(),  # noqa: B008
    ) -> Enrolled:
        """Add an enrolment, and the person if they are new. Of a known person, only the fields given change.

        A person who is given with an id must still exist. `heard` has the usable frames of each recording,
        which the enrolment may not all have kept. The replay guard remembers those and the `flawed` ones.
        """
        heard = heard or [enrolment.frames]
        with self._writing() as connection:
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
            self._record(connection, before or Listing(after, []), "enrol", actor, ", ".join(notes))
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

    def change(
        self,
        who: str,
        changes: Mapping[str, object],
        actor: str,
        approval: Approval = Approval(),  # noqa: B008
    ) -> Listing:
        """Change some of a person's fields, their name included."""
        with self._writing() as connection:
            listing = self._profiles.find(connection, who)
            person = self._checked(connection, listing.person, listing.person.changed(changes), approval)
            person = _with_consent(person, actor) if "consent" in changes else person
            self._profiles.put(connection, person)
            detail = ", ".join(key if key == "badge" else f"{key}={value}" for key, value in changes.items())
            was = f" (was {listing.person.name})" if person.name != listing.person.name else ""
            self._record(connection, listing, "change", actor, detail + was)
        return Listing(person, listing.entries)

    def drop(self, who: str, enrolment_id: str | None, actor: str) -> int:
        """Remove one enrolment, with what it has vouched for, or else all that doors have learned.

        Returns how many that were.
        """
        with self._changing(who, "drop", actor, enrolment_id or "adapted") as (connection, listing):
            name, supervised = listing.person.name, [entry for entry in listing.entries if not entry.adapted]
            left = listing.without(enrolment_id) if enrolment_id else Listing(listing.person, supervised)
            if enrolment_id and left == listing:
                raise StoreError(f"{name} has no enrolment {enrolment_id!r}. `people show` lists them.")
            if not left.entries:
                raise StoreError(
                    f"That is the last supervised enrolment of {name}. Enrol them again, or erase them."
                )
            self._profiles.reduce(connection, listing.person.id, left)
        self._database.scrub(_PATIENCE_S)
        return len(listing.entries) - len(left.entries)

    def erase(self, who: str, actor: str, approval: Approval = Approval()) -> Person:  # noqa: B008
        """Remove a person, their name and every byte derived from their heartbeat."""
        try:
            with self._writing() as connection:
                # A namesake whom a restore has removed may be the same person, and goes with them.
                listings = [Listing(person, []) for person in self._profiles.removed(connection, who)]
                if self._profiles.id_of(connection, who) or not listings:
                    listings.append(self._profiles.find(connection, who))
                for listing in listings:
                    self._lists.check(connection, listing.person, None, approval)
                    self._profiles.reduce(connection, listing.person.id, None)
                    self._record(connection, listing, "erase", actor, None)
        finally:  # so that repeating an erasure finishes one that was cut short
            scrubbed = self._database.scrub(_PATIENCE_S)
        if not scrubbed:
            raise StoreError(
                f"{who} is erased, but another program is reading the store, so the old bytes stay in its log. "
                "Close that program and repeat the command."
            )
        return listing.person

    def _writing(self) -> AbstractContextManager[sa.Connection]:
        self.before_change()
        return self._database.writing(revise=True)

    @contextmanager
    def _changing(
        self, who: str, act: AdminAct, actor: str, detail: str | None = None
    ) -> Iterator[tuple[sa.Connection, Listing]]:
        with self._writing() as connection:
            listing = self._profiles.find(connection, who)
            yield connection, listing
            self._record(connection, listing, act, actor, detail)

    def _record(
        self, connection: sa.Connection, before: Listing, act: AdminAct, actor: str, detail: str | None
    ) -> None:
        """Finish a change: drop what was derived, and note what was revoked and who did it."""
        connection.execute(templates.delete().filter_by(person=before.person.id))
        if act != "adapt":  # a door revokes nothing, and lifts nothing
            self._revocations.record_change(
                connection, before, self._profiles.get(connection, before.person.id)
            )
        self._audit.append(connection, admin_act(act, actor, person=before.person, detail=detail))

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
            return None, self._checked(connection, None, Person(name=given.name).changed(fields), approval)
        name = known.person.name
        if given.badge and known.person.badge not in {None, given.badge} and not replace:
            raise StoreError(
                f"Someone called {name} is already enrolled, with another badge. If this is another "
                "person, choose another name; otherwise change the badge with `people set`."
            )
        if not replace and sum(not entry.adapted for entry in known.entries) >= MAX_ENROLMENTS:
            raise StoreError(f"{name} has {MAX_ENROLMENTS} enrolments, the limit. Drop one, or replace all.")
        return known, self._checked(connection, known.person, known.person.changed(fields), approval)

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

    def _checked(
        self, connection: sa.Connection, before: Person | None, person: Person, approval: Approval
    ) -> Person:
        """The person with each group in its usual spelling, unless the change would confuse a door."""
        others, others_groups = people.c.id != person.id, memberships.c.person != person.id

        def namesake(name: str) -> str | None:
            query: sa.Select[str] = sa.select(people.c.name).filter_by(folded=fold(name)).where(others)
            return connection.scalar(query.limit(1))

        def group(name: str) -> str | None:
            query: sa.Select[str] = (
                sa.select(memberships.c.name).filter_by(folded=fold(name)).where(others_groups)
            )
            return connection.scalar(query.limit(1))

        holder = sa.select(people.c.name).filter_by(badge=self._profiles.badge_mac(person.badge or ""))
        if other := connection.scalar(holder.where(others)):
            raise StoreError(f"That badge belongs to {other}. Take it from them first.")
        new_name = [] if before and before.name == person.name else [person.name]
        new_groups = [name for name in person.groups if not (before and name in before.groups)]
        if reserved := [name for name in new_name + new_groups if fold(name) in {"", EVERYONE}]:
            raise StoreError(f"{reserved[0]!r} cannot be a name. Choose another.")
        if new_name and (other := namesake(person.name)):
            raise StoreError(f"Someone is already called {other}. Choose another name.")
        # An allow list names groups and people alike, so one name must never mean both.
        both = [*filter(group, new_name), *filter(namesake, new_groups)]
        if new_name or new_groups:
            both += [name for name in person.groups if fold(name) == fold(person.name)]
        if both:
            raise StoreError(f"{both[0]!r} would name both a person and a group. Choose another name.")
        spellings = {fold(name): (name in new_groups and group(name)) or name for name in person.groups}
        person = person.changed({"groups": list(spellings.values())})
        self._lists.check(connection, before, person, approval)
        return person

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
