"""A door's device on a signed link, and what its messages hold. docs/signed-link.md specifies them."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import Field, TypeAdapter, ValidationError

from heartlatch.drivers.formats.signed import CHALLENGE_BYTES
from heartlatch.drivers.mqtt.settings import Topic
from heartlatch.settings import Key, Settings

MAX_REPORT_BYTES = 1024

type Part = Literal["lock", "reader", "exit_button", "contact"]


class WirelessDevice(Settings):
    """One board. It is believed only about the parts that it `has`, so a reader's key cannot open the door."""

    topic: Topic
    key_file: Key
    has: frozenset[Part] = Field(min_length=1)

    @property
    def report_topic(self) -> str:
        """Where the device writes."""
        return f"{self.topic}/report"

    @property
    def command_topic(self) -> str:
        """Where its lock reads."""
        return f"{self.topic}/command"


class Report(TypedDict):
    """What a device says every 0.5 s, and at once when something happens."""

    challenge: NotRequired[Annotated[str, Field(pattern=f"^[ -~]{{{CHALLENGE_BYTES}}}$")]]
    open: NotRequired[bool]
    exit: NotRequired[bool]
    badge: NotRequired[Annotated[str, Field(max_length=64)]]
    opened: NotRequired[str]


_REPORT = TypeAdapter(Report)


def read_report(payload: bytes) -> Report | None:
    """Read a report, or return None if it is none."""
    try:
        return _REPORT.validate_json(payload, strict=True) if len(payload) <= MAX_REPORT_BYTES else None
    except ValidationError:
        return None
