"""What a badge reader has to do with its door, and how it shows the door's prompt."""

from typing import Literal, NamedTuple, Protocol

from heartlatch.access.messages import Prompt


class ReaderDoor(Protocol):
    """A door, as one of its readers sees it."""

    @property
    def prompt(self) -> Prompt:
        """What the person at the door is told now."""

    def badge(self, text: str) -> None:
        """Take a number that was read or keyed in."""

    def report(self, fault: str | None) -> None:
        """Take the reason why the reader does not work, or None once it does."""


class Indication(NamedTuple):
    """How an LED and a buzzer show a prompt."""

    colour: Literal["Red", "Amber", "Green"]  # few readers have any other
    blink_tenths: int = 0  # of a second, for which the LED is on and then off; 0 is steady
    beeps: int = 0


INDICATIONS = {
    Prompt.BADGE: Indication("Red"),
    Prompt.TOUCH: Indication("Amber"),
    Prompt.PIN: Indication("Amber", blink_tenths=5),
    Prompt.HOLD_STILL: Indication("Amber", blink_tenths=2),
    Prompt.GRANTED: Indication("Green", beeps=1),
    Prompt.OPEN: Indication("Green"),
    Prompt.DENIED: Indication("Red", blink_tenths=2, beeps=3),
    Prompt.LOCKED_OUT: Indication("Red", blink_tenths=5),
    Prompt.LOCKDOWN: Indication("Red", blink_tenths=5),
}
