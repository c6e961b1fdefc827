"""A person, as the rules know them."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from heartlatch.settings import Settings

EVERYONE = "everyone"
_MAX_NAME = 64


def _name(text: str) -> str:
    name = unicodedata.normalize("NFC", text).strip()
    if not 0 < len(name) <= _MAX_NAME or not name.isprintable():
        raise ValueError(f"a name has 1 to {_MAX_NAME} printable characters")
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


class Person(Settings):
    """Everything about a person but their heartbeat."""

    name: Name
    badge: Annotated[str, AfterValidator(badge_number)] | None = None
    groups: Annotated[
        tuple[Group, ...], Field(max_length=100), AfterValidator(lambda g: tuple(sorted({*g})))
    ] = ()
    suspended: bool = False
    valid_from: Day | None = None  # both days count, in the site's time zone
    valid_until: Day | None = None
    consent: Annotated[str, Field(max_length=200)] | None = None  # when and how they agreed to be enrolled

    def changed(self, changes: Mapping[str, object]) -> Self:
        """This person with some fields changed."""
        return self.parse(self.model_dump() | dict(changes))

    @model_validator(mode="after")
    def _dates_in_order(self) -> Self:
        if self.valid_from and self.valid_until and self.valid_until < self.valid_from:
            raise ValueError("valid_until is before valid_from")
        return self
