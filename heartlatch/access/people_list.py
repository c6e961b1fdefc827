"""What it takes to make the people agree with a list of them, such as HR's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from heartlatch.access.names import fold
from heartlatch.access.people import Listing, Person, badge_number, employee_key
from heartlatch.errors import ConfigError

_MOST_PROBLEMS = 20  # in a message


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
    warnings: list[str] = field(default_factory=list)


def refusal_of(problems: Sequence[str]) -> ConfigError:
    """One error for all that is wrong with a list."""
    more = [f"... and {len(problems) - _MOST_PROBLEMS} more."] if len(problems) > _MOST_PROBLEMS else []
    return ConfigError("\n".join(["Nothing was imported.", *problems[:_MOST_PROBLEMS], *more]))


def plan_for(rows: Sequence[Row], people: Sequence[Listing]) -> Plan:
    """Match the rows to the people. A list never ends a suspension, and never brings back a lost badge."""
    plan, problems = Plan(), list[str]()
    for row, known in _matched(rows, people):
        try:
            if known and (earlier := plan.rows.get(known.person.id)):
                raise ConfigError(f"it is the same person as row {earlier.number}")  # noqa: TRY301
            person = _updated(known.person, row, plan.warnings) if known else Person.parse(row.fields)
        except ConfigError as error:
            key, _, cause = str(error).partition(": ")
            key = key.partition(".")[0]
            problems.append(f"{row.cell(key)}: {cause if key in row.columns else error}")
            continue
        plan.rows[person.id] = row
        if not known or person != known.person:
            plan.edits.append(Edit(known, person))
    if problems:
        raise refusal_of(problems)
    plan.missing = [one for one in people if one.person.id not in plan.rows and _is_expected(one.person)]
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


def _updated(person: Person, row: Row, warnings: list[str]) -> Person:
    """What differs only in its spelling stays as it is."""
    fields, old_number = dict(row.fields), person.employee_number
    if not (number := fields.get("employee_number")) or (
        old_number and employee_key(old_number) == employee_key(number)
    ):
        fields.pop("employee_number", None)
    if "groups" in fields:
        spellings = {fold(group): group for group in person.groups}
        fields["groups"] = [spellings.get(fold(group), group) for group in fields["groups"]]
    if "badges" in fields:
        listed = {
            badge_number(text): text
            for text in Person.parse({"name": "x", "badges": fields["badges"]}).badges
        }
        held = dict(zip(person.numbers, person.badges, strict=True))
        if lost := listed.keys() & person.lost_numbers:
            warnings.append(
                f"{row.cell('badges')}: {person.name} has lost this badge, so it stays out of use."
            )
        # The list does not yet know of the loss, and so not of the badge that has replaced it either.
        kept = {number: text for number, text in held.items() if lost or number in listed}
        fields["badges"] = [text for number, text in (kept | listed | kept).items() if number not in lost]
    if person.suspended:
        warnings.append(f"{row.cell('name')}: {person.name} stays suspended until you run `people resume`.")
    return person.changed(fields)


def _is_expected(person: Person) -> bool:
    """Whether a list should have this person. A visitor has an end of their own, and no employee number."""
    return not person.suspended and bool(person.employee_number or not person.valid_until)
