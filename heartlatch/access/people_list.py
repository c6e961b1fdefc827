"""What it takes to make the people agree with a list of them, such as HR's."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, NamedTuple

from heartlatch.access.names import fold, plain
from heartlatch.access.people import Listing, Person, employee_key
from heartlatch.access.revocations import digest
from heartlatch.access.validity import end_of
from heartlatch.errors import ConfigError, FieldError

_MOST_PROBLEMS = 20  # in a message
_LONGEST_VISIT = timedelta(days=31)  # someone whose validity ends later is staff on a fixed term


class Row(NamedTuple):
    """One person in a list. It has only the fields for which the list has a column."""

    number: int  # as a spreadsheet counts rows
    fields: dict[str, Any]
    columns: Mapping[str, str]  # the letter of each field's column

    def cell(self, key: str) -> str:
        """Where a field stands, such as "cell C12"."""
        return f"cell {self.columns[key]}{self.number}" if key in self.columns else f"row {self.number}"


class Edit(NamedTuple):
    """A person before and after a change. `before` is None if they are new."""

    before: Listing | None
    after: Person

    @property
    def persons(self) -> tuple[Person | None, Person]:
        """Both, without the enrolments."""
        return self.before.person if self.before else None, self.after


@dataclass(slots=True)
class Plan:
    """The edits that a list asks for."""

    edits: list[Edit] = field(default_factory=list)
    rows: dict[str, Row] = field(default_factory=dict)  # by the id of their person
    missing: list[Listing] = field(default_factory=list)  # neither in the list, nor suspended, nor visitors
    expected: int = 0  # the people whom it could have lacked
    doubts: list[str] = field(default_factory=list)  # which the operator must confirm
    warnings: list[str] = field(default_factory=list)


def refusal_of(problems: Sequence[str]) -> ConfigError:
    """One error for all that is wrong with a list."""
    more = [f"... and {len(problems) - _MOST_PROBLEMS} more."] if len(problems) > _MOST_PROBLEMS else []
    return ConfigError("\n".join(["Nothing was imported.", *problems[:_MOST_PROBLEMS], *more]))


def plan_for(rows: Sequence[Row], people: Sequence[Listing], lost: Container[str], today: date) -> Plan:
    """Match the rows to the people. `lost` has the digest of every badge number that was ever reported lost.

    A list never ends a suspension, brings back a lost badge, or makes a visitor's PIN last longer.
    """
    plan, problems = Plan(), list[str]()
    for row, known in _matched(rows, people):
        if known and (earlier := plan.rows.get(known.person.id)):
            problems.append(f"row {row.number}: it is the same person as row {earlier.number}")
            continue
        try:
            listed = Person.parse(row.fields)
            person = _updated(known.person, listed, row, plan.warnings) if known else listed
            person = _with_badges(person, known.person if known else None, lost, row, plan.warnings)
            if known and _is_visitor(known.person, today):
                person = _hired(known.person, person, row, plan)
        except FieldError as error:
            problems.append(f"{row.cell(error.field)}: {error.problem}")
            continue
        if not known and len(row.columns) > 1 and sum(map(bool, row.fields.values())) == 1:
            plan.warnings.append(
                f"row {row.number} has only the name {person.name!r}. Check that it is a person."
            )
        plan.rows[person.id] = row
        if not known or person != known.person:
            plan.edits.append(Edit(known, person))
    if problems:
        raise refusal_of(problems)
    expected = [one for one in people if not (one.person.suspended or _is_visitor(one.person, today))]
    plan.expected, plan.missing = len(expected), [one for one in expected if one.person.id not in plan.rows]
    return plan


def _matched(rows: Sequence[Row], people: Sequence[Listing]) -> Iterator[tuple[Row, Listing | None]]:
    """By employee number, and else by name. A namesake who has another number is someone else."""
    by_number = {employee_key(number): one for one in people if (number := one.person.employee_number)}
    by_name = {fold(one.person.name): one for one in people}
    by_exact_name = {one.person.name: one for one in people}  # a migrated store may have two that fold alike
    for row in rows:
        name, number = row.fields.get("name") or "", row.fields.get("employee_number")
        namesake = by_exact_name.get(name) or by_name.get(fold(name))
        if number and namesake and namesake.person.employee_number:
            namesake = None
        yield row, by_number.get(employee_key(number), namesake) if number else namesake


def _updated(person: Person, listed: Person, row: Row, warnings: list[str]) -> Person:
    """A person with the fields of their row. What differs only in its spelling stays as it is."""
    fields = {key: getattr(listed, key) for key in row.fields}
    old, new = person.employee_number, listed.employee_number
    if not new or (old and employee_key(old) == employee_key(new)):
        fields.pop("employee_number", None)
    if "groups" in fields:
        spellings = {fold(group): group for group in person.groups}
        fields["groups"] = tuple(sorted({spellings.get(fold(group), group) for group in listed.groups}))
    if "badges" in fields:
        held = dict(zip(person.numbers, person.badges, strict=True))
        fields["badges"] = tuple(map(held.get, listed.numbers, listed.badges, strict=True))
    if person.suspended:
        warnings.append(f"{row.cell('name')}: {person.name} stays suspended until you resume them.")
    if listed.name != person.name and {*plain(listed.name).split()}.isdisjoint(plain(person.name).split()):
        warnings.append(
            f"{row.cell('employee_number')}: {listed.name} takes the place of {person.name}. Check it."
        )
    return person.model_copy(update=fields)


def _with_badges(
    person: Person, before: Person | None, lost: Container[str], row: Row, warnings: list[str]
) -> Person:
    """Keep the badges that they had if their row has a lost one, since it cannot know of the replacement either."""
    had, typed = before.badges if before else (), dict(zip(person.numbers, person.badges, strict=True))
    gained = (number for number, text in typed.items() if text not in had)
    if refused := {number for number in gained if number in person.lost_numbers or digest(number) in lost}:
        warnings.append(f"{row.cell('badges')}: this badge was reported lost, so it stays out of use.")
        return person.changed(
            {"badges": [*had, *(text for number, text in typed.items() if number not in refused)]}
        )
    if not before or person == before:
        return person
    return person.changed({"badges": had if {*had} == {*person.badges} else person.badges})


def _hired(visitor: Person, person: Person, row: Row, plan: Plan) -> Person:
    """A row that has a visitor's name and outlasts their visit may be a namesake's."""
    if end_of(person.valid_until) <= end_of(visitor.valid_until):
        return person
    doubt = (
        f"{row.cell('name')}: the visitor {visitor.name} would keep their badges and heartbeat for longer."
    )
    (plan.doubts if person.employee_number else plan.warnings).append(doubt)
    pin_until = min(person.pin_until, visitor.valid_until, key=end_of)
    return person.model_copy(update={"pin_until": pin_until}) if person.pin_hash else person


def _is_visitor(person: Person, today: date) -> bool:
    return not person.employee_number and end_of(person.valid_until).date() <= today + _LONGEST_VISIT
