"""Importing a list of people, wholly or not at all."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypedDict

import sqlalchemy as sa

from heartlatch.access.changes import described, person_changes
from heartlatch.access.events import Change, admin_act, documented
from heartlatch.access.people import Listing
from heartlatch.access.people_list import Edit, Plan, Row, plan_for, refusal_of
from heartlatch.access.revocations import Kind, taken_away
from heartlatch.errors import FieldError, UnconfirmedError
from heartlatch.store.allow_lists import UNCONFIRMED, Approval
from heartlatch.store.conflicts import Conflicts
from heartlatch.store.profiles import revisions
from heartlatch.store.records import Records

_MOST_NAMES = 10  # in a question


@documented
class ImportedChange(TypedDict):
    """What an import does to one person."""

    action: Literal["add", "change", "suspend"]
    row: int | None
    name: str
    person_id: str | None
    """It is null for someone new."""
    takes_access_away: bool
    changes: dict[str, Change]
    detail: str


@documented
class ImportReport(TypedDict):
    """What an import does, or would do."""

    applied: bool
    changes: list[ImportedChange]
    unchanged: int
    missing: list[str]
    """The people whom the list lacks, other than visitors and those who were suspended before."""
    needs_count: bool
    """Whether so many would be suspended that their number must be given as `expect_missing`."""
    warnings: list[str]
    plan: str
    """A digest of the changes. An import that is given it makes these changes or none."""


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """`expect_missing` is the operator's own count, without which most of the people are never suspended."""

    suspend_missing: bool = False
    expect_missing: int | None = None
    approval: Approval = UNCONFIRMED


class PeopleImport:
    """The changes that a list asks for, worked out without holding up a door. `apply` makes them."""

    def __init__(self, records: Records, rows: Sequence[Row], options: ImportOptions) -> None:
        self._records, self._options = records, options
        with records.database.reading() as connection:
            self._revisions, people = revisions(connection), records.profiles.everyone(connection)
            lost = {one.value for one in records.revocations.in_force(connection, Kind.LOST_BADGE)}
            self._plan = plan = plan_for(rows, people, lost, datetime.now(UTC).date())
            unchanged = len(rows) - len(plan.edits)
            if options.suspend_missing:
                plan.edits += [Edit(one, one.person.changed({"suspended": True})) for one in plan.missing]
            plan.edits = self._checked(connection)
            pairs = [edit.persons for edit in plan.edits]
            self._consequences = [
                *plan.doubts,
                *records.allow_lists.consequences(connection, pairs, options.approval),
            ]
            known = {group for one in people for group in one.person.groups}
            gained = {group for _, after in pairs for group in after.groups} - known
            questions = records.allow_lists.questions(connection, gained, known, options.approval)
            added = {after.name: after.id for before, after in pairs if not before}
            questions += [
                f"{plan.rows[added[name]].cell('name')}: an earlier {name} was erased or renamed."
                for name in records.allow_lists.former_names(connection, added)
            ]
        changes = [_reported(edit, plan) for edit in plan.edits]
        badges = [[one and one.badges for one in edit.persons] for edit in plan.edits]  # which changes mask
        self.report = ImportReport(
            applied=False,
            changes=changes,
            unchanged=unchanged,
            missing=[one.person.name for one in plan.missing],
            needs_count=self._most_are_missing(),
            warnings=[*plan.warnings, *questions, *dict.fromkeys(self._consequences), *self._too_many()],
            plan=hashlib.sha256(json.dumps([changes, badges, self._consequences]).encode()).hexdigest(),
        )

    def apply(self, actor: str, *, confirmed: bool, previewed: str | None = None) -> ImportReport:
        """Make the changes. If they take access away, they must be confirmed. `previewed` is a preview's plan."""
        if previewed not in {None, self.report["plan"]}:
            raise FieldError("plan", "Nothing was imported, since the people have changed after the preview.")
        if too_many := self._too_many():
            raise FieldError("expect_missing", f"Nothing was imported. {too_many[0]}")
        if not confirmed:
            self._ask()
        records, edits = self._records, self._plan.edits
        counts = Counter(change["action"] for change in self.report["changes"])
        summary = f"{counts['add']} added, {counts['change']} changed, {counts['suspend']} suspended"
        acts = [
            admin_act("change" if before else "add", actor, person=after, changes=change["changes"])
            for (before, after), change in zip(edits, self.report["changes"], strict=True)
        ]
        with records.own_people.writing() as connection:
            now = revisions(connection)
            if any(now.get(after.id) != self._revisions.get(after.id) for _, after in edits):
                raise FieldError(
                    "plan", "Nothing was imported, since someone was changed meanwhile. Import it again."
                )
            if now != self._revisions:
                self._checked(connection)
            records.own_people.save(connection, edits)
            records.audit.append(connection, *acts, admin_act("import", actor, detail=summary))
        return self.report | {"applied": True}

    def _checked(self, connection: sa.Connection) -> list[Edit]:
        plan, conflicts = self._plan, Conflicts(connection, self._records.profiles, self._plan.edits)
        problems = [
            f"{row.cell(field) if (row := plan.rows.get(person.id)) else person.name}: {message}"
            for person, field, message in conflicts
        ]
        if problems:
            raise refusal_of(problems)
        return [*map(conflicts.respelled, plan.edits)]

    def _most_are_missing(self) -> bool:
        """A list that was cut short, or is the wrong one, must not shut out a whole building."""
        return self._options.suspend_missing and 2 * len(self._plan.missing) > self._plan.expected

    def _too_many(self) -> list[str]:
        missing, expected = len(self._plan.missing), self._options.expect_missing
        if not self._options.suspend_missing or missing == expected:
            return []
        if expected is not None:
            return [f"The list lacks {missing} people, and not {expected}."]
        most = f"The list lacks {missing} of {self._plan.expected} people. Check that it is the whole list."
        return [most] if self._most_are_missing() else []

    def _ask(self) -> None:
        sentences = [*dict.fromkeys(self._consequences)][:_MOST_NAMES]
        if losers := [change["name"] for change in self.report["changes"] if change["takes_access_away"]]:
            more = f" and {len(losers) - _MOST_NAMES} more" if len(losers) > _MOST_NAMES else ""
            sentences.insert(0, f"This takes access away from {', '.join(losers[:_MOST_NAMES])}{more}.")
        if sentences:
            raise UnconfirmedError(" ".join(sentences))


def _reported(edit: Edit, plan: Plan) -> ImportedChange:
    before, row = edit.before, plan.rows.get(edit.after.id)
    after = Listing(edit.after, before.entries if before else [])
    changes = person_changes(before, after)
    return {
        "action": "add" if not before else "change" if row else "suspend",
        "row": row and row.number,
        "name": edit.after.name,
        "person_id": edit.after.id if before else None,
        "takes_access_away": any(one.kind is not Kind.NAME for one in taken_away(before, after))
        if before
        else False,
        "changes": changes,
        "detail": described({key: change for key, change in changes.items() if before or key != "name"}),
    }
