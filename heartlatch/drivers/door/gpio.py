"""GPIO lines through libgpiod 2. They are found by name, since a kernel update can renumber the chips."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from heartlatch.access.messages import Unlock
from heartlatch.errors import LinkError
from heartlatch.settings import Settings

if TYPE_CHECKING:
    import gpiod

_DEVICES = Path("/dev")
_CONSUMER = "heartlatch"
_DEBOUNCE = timedelta(milliseconds=30)

_driven: dict[str, gpiod.LineRequest] = {}


@contextmanager
def _chip_with(line: str) -> Iterator[tuple[gpiod.Chip, gpiod.LineInfo]]:
    """Open the chip that has a line of this name. Any failure, then or later, is a `LinkError`."""
    import gpiod

    try:
        for path in sorted(_DEVICES.glob("gpiochip*")):
            with gpiod.Chip(str(path)) as chip:
                for info in map(chip.get_line_info, range(chip.get_info().num_lines)):
                    if info.name == line:
                        yield chip, info
                        return
    except PermissionError as error:
        raise LinkError(
            f"Cannot use the GPIO line {line}: this user may not open {path}. "
            f"Add the daemon's user to the group that `ls -l {path}` shows, which is gpio on a Raspberry Pi."
        ) from error
    except OSError as error:
        raise LinkError(
            f"Cannot use the GPIO line {line}: {error.strerror}. `gpioinfo` shows who has it."
        ) from error
    raise LinkError(f"There is no GPIO line called {line}. `gpioinfo` lists them.")


@contextmanager
def _requested(line: str, settings: gpiod.LineSettings) -> Iterator[gpiod.LineRequest]:
    with _chip_with(line) as (chip, _), chip.request_lines({line: settings}, consumer=_CONSUMER) as request:
        yield request


def check_line(line: str) -> None:
    """Raise unless a line is free, or held by heartlatch. It is not requested, so its level stays as it is."""
    with _chip_with(line) as (_, info):
        if info.used and info.consumer != _CONSUMER:
            raise LinkError(
                f"The GPIO line {line} is in use by {info.consumer or 'the kernel'}. Free it, or choose another."
            )


class GpioRelay(Settings):
    """A relay on a line."""

    type: Literal["gpio"]
    line: str
    active_low: bool  # required: the wrong guess would hold the door open

    async def run(self) -> None:
        """Hold the line, switching it off when it is taken and when it is given back."""
        with self._taken() as _driven[self.line]:
            try:
                await asyncio.Future()
            finally:
                await self.lock()
                del _driven[self.line]

    async def unlock(self, _command: Unlock) -> None:
        """Switch on."""
        self._switch(on=True)

    async def lock(self) -> None:
        """Switch off."""
        self._switch(on=False)

    async def reset(self) -> None:
        """Switch off, with no daemon running. A Raspberry Pi keeps the level that a killed process left."""
        with self._taken():
            pass

    def _taken(self) -> AbstractContextManager[gpiod.LineRequest]:
        from gpiod import LineSettings, line

        # A line that is given back may become an input, and then only its bias keeps the relay off.
        bias = line.Bias.PULL_UP if self.active_low else line.Bias.PULL_DOWN
        off = LineSettings(
            line.Direction.OUTPUT, bias=bias, active_low=self.active_low, output_value=line.Value.INACTIVE
        )
        return _requested(self.line, off)

    def _switch(self, *, on: bool) -> None:
        from gpiod.line import Value

        try:
            _driven[self.line].set_value(self.line, Value(int(on)))
        except (KeyError, OSError) as error:
            raise LinkError(f"The GPIO line {self.line} cannot be driven.") from error


class GpioSwitch(Settings):
    """A switch between a line and ground."""

    type: Literal["gpio"]
    line: str
    invert: bool = False

    async def watch(self, closed: Callable[[bool], None]) -> None:
        """Tell whether the switch is closed, now and at each change. An edge that is past is not replayed."""
        from gpiod import LineSettings, line

        settings = LineSettings(
            line.Direction.INPUT,
            line.Edge.BOTH,
            line.Bias.PULL_UP,
            active_low=not self.invert,
            debounce_period=_DEBOUNCE,
        )
        loop, edge = asyncio.get_running_loop(), asyncio.Event()
        with _requested(self.line, settings) as request:
            loop.add_reader(request.fd, edge.set)
            try:
                while True:
                    while request.wait_edge_events(0):
                        request.read_edge_events()
                    edge.clear()
                    closed(request.get_value(self.line) == line.Value.ACTIVE)
                    await edge.wait()
            finally:
                loop.remove_reader(request.fd)
