"""A person, as the rules know them."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, Literal, Self
from uuid import uuid4

from pydantic import AfterValidator, Field, model_validator

from heartlatch.access.names import EVERYONE, fold, is_printable
from heartlatch.access.pins import hash_pin
from heartlatch.access.validity import Limit, end_of, start_of
from heartlatch.errors import ConfigError, FieldError, NotFoundError
from heartlatch.settings import Settings

MAX_NAME = 64
MAX_BADGES = 10
_FIXED = {"id", "consents", "pin_hash", "lockouts_cleared"}
# A card's UID has four bytes or more, which readers print with colons, hyphens, spaces or nothing between them.
_UID = re.compile(r"[0-9A-F]{2}([-: ])[0-9A-F]{2}(?:\1[0-9A-F]{2}){2,9}", re.IGNORECASE)

type BadgeState = Literal["held", "lost", "returned"]


def _name(text: str) -> str:
    name = unicodedata.normalize("NFC", text).strip()
    if not 0 < len(name) <= MAX_NAME or not (name.isprintable() or all(map(is_printable, name))):
        raise ValueError(f"a name has 1 to {MAX_NAME} printable characters")
    if name.casefold() == EVERYONE:
        raise ValueError(f"{EVERYONE!r} is kept for a door's allow list; choose another name")
    return name


@lru_cache(maxsize=2**16)
def badge_number(text: str) -> str:
    """The one spelling of a badge.

    "0042" is "42", "0D:0B:A9:96" is "0D0BA996", and FACILITY:CARD is the number that Wiegand carries.
    """
    text = text.strip().upper()
    if uid := _UID.fullmatch(text):
        text = text.replace(uid[1], "")
    if wiegand := re.fullmatch(r"([0-9]{1,5}):([0-9]{1,5})", text):
        facility, card = map(int, wiegand.groups())
        if max(facility, card) < 2**16:
            return str(facility << 16 | card)
    elif re.fullmatch(r"[0-9A-Z][0-9A-Z:-]{0,31}", text):
        return str(int(text)) if text.isdigit() else text
    raise ValueError("a badge is up to 32 digits or letters, or FACILITY:CARD with each below 65536")


def decimal_number(badge: str) -> int | None:
    """The number that a badge stands for, unless it has letters or is a UID, whose digits are hexadecimal."""
    number = badge_number(badge)
    return int(number) if number.isdigit() and not _UID.fullmatch(badge.strip()) else None


def employee_key(number: str) -> str:
    """The one spelling of an employee number, whose leading zeros a spreadsheet may have dropped."""
    return fold(number).lstrip("0") or "0"


def _as_typed(badges: tuple[str, ...]) -> tuple[str, ...]:
    return tuple({badge_number(text): text.strip() for text in badges}.values())


def _group(name: str) -> str:
    if "," in name:
        raise ValueError("a group's name has no comma; give each group on its own")
    return name


Name = Annotated[str, AfterValidator(_name)]
Group = Annotated[Name, AfterValidator(_group)]
Badges = Annotated[tuple[str, ...], AfterValidator(_as_typed)]


class Consent(Settings):
    """One entry in the history of a person's consent."""

    text: str | None  # None withdraws it
    time: str | None = None
    actor: str | None = None  # who recorded it


class Person(Settings):
    """Everything about a person but their heartbeat. The id is who they are, and the name is only a label."""

    id: str = Field(default_factory=lambda: uuid4().hex, pattern=r"^[0-9a-f]{32}$")
    name: Name
    employee_number: Name | None = None
    badges: Annotated[Badges, Field(max_length=MAX_BADGES)] = ()  # as they were typed
    lost_badges: Annotated[Badges, Field(max_length=100)] = ()
    groups: Annotated[
        tuple[Group, ...], Field(max_length=100), AfterValidator(lambda g: tuple(sorted({*g})))
    ] = ()
    suspended: bool = False
    valid_from: Limit | None = None
    valid_until: Limit | None = None
    pin_hash: str | None = Field(None, repr=False)
    pin_until: Limit | None = None
    lockouts_cleared: int = 0  # how often
    consent: Annotated[str, Field(max_length=200)] | None = None  # when and how they agreed to be enrolled
    consents: tuple[Consent, ...] = ()  # every value that `consent` was given, oldest first

    @property
    def badge(self) -> str | None:
        """The first of their badges."""
        return next(iter(self.badges), None)

    @property
    def numbers(self) -> list[str]:
        """The numbers of their badges, as a reader gives them."""
        return [*map(badge_number, self.badges)]

    @property
    def lost_numbers(self) -> list[str]:
        """The same for the badges that they have lost."""
        return [*map(badge_number, self.lost_badges)]

    def spelling_of(self, number: str | None) -> str | None:
        """Their badge of this number as it was typed. With no number, it is their first badge."""
        return dict(zip(self.numbers, self.badges, strict=True)).get(number) if number else self.badge

    def changed(self, changes: Mapping[str, object]) -> Self:
        """This person with some fields changed. It also takes a `pin`, and one `badge` in place of all."""
        if fixed := sorted(_FIXED & changes.keys()):
            raise ConfigError(f"A person's {fixed[0]} cannot be changed.")
        fields = _with_badges(changes)
        if "pin" in fields:
            if (pin := fields.pop("pin")) and str(pin).lstrip("0") in self.numbers:
                raise FieldError("pin", "A PIN cannot be the number of their badge. Choose another.")
            fields = {"pin_until": None, **fields, "pin_hash": None if pin is None else hash_pin(pin)}
        return self.parse(vars(self) | fields)

    def with_badge(self, text: str, state: BadgeState) -> Self:
        """This person with one badge added or found again, reported lost, or taken back."""
        number = Person.parse({"name": self.name, "badge": text}).numbers[0]
        typed = dict(zip(self.numbers + self.lost_numbers, self.badges + self.lost_badges, strict=True))
        if state != "held" and number not in typed:
            raise NotFoundError(f"{self.name} has no badge {text}.")
        fields = {
            key: [one for one in badges if badge_number(one) != number] + [typed.get(number, text)] * wanted
            for key, badges, wanted in (
                ("badges", self.badges, state == "held"),
                ("lost_badges", self.lost_badges, state == "lost"),
            )
        }
        return self.changed(fields)

    def payload(self) -> dict[str, Any]:
        """As the command line and the API give it. `badge` is the first one, and `pin` says if they have one."""
        fields = self.model_dump(mode="json", exclude={"pin_hash", "lockouts_cleared"})
        return fields | {"badge": self.badge, "pin": bool(self.pin_hash)}

    @model_validator(mode="before")
    @classmethod
    def _one_badge(cls, fields: object) -> object:
        return _with_badges(fields) if isinstance(fields, dict) else fields

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.valid_from and end_of(self.valid_until) < start_of(self.valid_from):
            raise FieldError("valid_until", "Their validity would end before it begins.")
        if self.lost_badges and not {*self.numbers}.isdisjoint(self.lost_numbers):
            raise FieldError("badges", "That badge was reported lost. If it was found, add it on its own.")
        return self


def _with_badges(fields: Mapping[str, object]) -> dict[str, object]:
    """Turn `badge`, which is one or none, into `badges`."""
    given = dict(fields)
    if "badge" in given:
        if "badges" in given:
            raise ConfigError("Give either badge or badges.")
        given["badges"] = [] if (badge := given.pop("badge")) is None else [badge]
    return given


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
        return self.person.payload() | {"enrolments": [*map(asdict, self.entries)]}
