"""A person, as the rules know them."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Annotated, Any, Self
from uuid import uuid4

from pydantic import AfterValidator, Field, model_validator

from heartlatch.access.names import EVERYONE, is_printable
from heartlatch.errors import ConfigError
from heartlatch.settings import Settings

MAX_NAME = 64


def _name(text: str) -> str:
    name = unicodedata.normalize("NFC", text).strip()
    if not 0 < len(name) <= MAX_NAME or not (name.isprintable() or all(map(is_printable, name))):
        raise ValueError(f"a name has 1 to {MAX_NAME} printable characters")
    if name.casefold() == EVERYONE:
        raise ValueError(f"{EVERYONE!r} is kept for a door's allow list; choose another name")
    return name


def badge_number(text: str) -> str:
    """The one spelling of a badge: "0042" is "42", and FACILITY:CARD is the number that Wiegand carries."""
    text = text.strip().upper()
    if wiegand := re.fullmatch(r"([0-9]{1,5}):([0-9]{1,5})", text):
        facility, card = map(int, wiegand.groups())
        if max(facility, card) < 2**16:
            return str(facility << 16 | card)
    elif re.fullmatch(r"[0-9A-Z][0-9A-Z:-]{0,31}", text):
        return str(int(text)) if text.isdigit() else text
    raise ValueError("a badge is up to 32 digits or letters, or FACILITY:CARD with each below 65536")


def _group(name: str) -> str:
    if "," in name:
        raise ValueError("a group's name has no comma; give each group on its own")
    return name


Name = Annotated[str, AfterValidator(_name)]
Group = Annotated[Name, AfterValidator(_group)]
Day = Annotated[date, Field(ge=date(2000, 1, 1))]  # or a bare number would pass, as seconds since 1970


class Consent(Settings):
    """One entry in the history of a person's consent."""

    text: str | None  # None withdraws it
    time: str | None = None
    actor: str | None = None  # who recorded it


class Person(Settings):
    """Everything about a person but their heartbeat. The id is who they are, and the name is only a label."""

    id: str = Field(default_factory=lambda: uuid4().hex, pattern=r"^[0-9a-f]{32}$")
    name: Name
    badge: Annotated[str, AfterValidator(badge_number)] | None = None
    groups: Annotated[
        tuple[Group, ...], Field(max_length=100), AfterValidator(lambda g: tuple(sorted({*g})))
    ] = ()
    suspended: bool = False
    valid_from: Day | None = None  # both days count, in the site's time zone
    valid_until: Day | None = None
    consent: Annotated[str, Field(max_length=200)] | None = None  # when and how they agreed to be enrolled
    consents: tuple[Consent, ...] = ()  # every value that `consent` was given, oldest first

    def changed(self, changes: Mapping[str, object]) -> Self:
        """This person with some fields changed."""
        if fixed := sorted({"id", "consents"} & changes.keys()):
            raise ConfigError(f"A person's {fixed[0]} cannot be changed.")
        return self.parse(self.model_dump() | dict(changes))

    @model_validator(mode="after")
    def _dates_in_order(self) -> Self:
        if self.valid_from and self.valid_until and self.valid_until < self.valid_from:
            raise ValueError("valid_until is before valid_from")
        return self


@dataclass(frozen=True, slots=True)
class Entry:
    """What may be shown of an enrolment."""

    id: str
    created: str
    sensor: str
    beats: int
    adapted: bool


@dataclass(frozen=True, slots=True)
class Listing:
    """A person and their enrolments, oldest first, with no biometric data."""

    person: Person
    entries: list[Entry]

    def without(self, enrolment_id: str) -> Self:
        """This person with one enrolment fewer.

        A supervised enrolment may have vouched for whatever doors have learned, so all of that goes with it.
        """
        gone = next((entry for entry in self.entries if entry.id == enrolment_id), None)
        if not gone:
            return self
        left = [entry for entry in self.entries if entry is not gone]
        if not gone.adapted:
            left = [entry for entry in left if not entry.adapted]
        return replace(self, entries=left)

    def payload(self) -> dict[str, Any]:
        """As the command line and the API give it."""
        return self.person.model_dump(mode="json") | {"enrolments": [*map(asdict, self.entries)]}
