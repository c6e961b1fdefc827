import asyncio
import os
import threading
import time
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from itertools import groupby
from types import SimpleNamespace

import osdp
import pytest
from gpiod.line import Bias, Direction, Value
from hypothesis import given
from hypothesis import strategies as st

from heartlatch.access.people import Person
from heartlatch.daemon.config import Config
from heartlatch.daemon.doors.checks import check_badges, check_lines
from heartlatch.drivers.door import lcus
from heartlatch.drivers.door.gpio import GpioRelay, GpioSwitch
from heartlatch.drivers.door.inputs import Keypad
from heartlatch.drivers.door.osdp import OsdpOutput, decode_wiegand, encode_wiegand
from heartlatch.drivers.door.output import Unlock
from heartlatch.drivers.door.relays import note_relays, noted_relays
from heartlatch.errors import LinkError, StoreError
from rig.programs import Wire


@pytest.mark.parametrize(
    ("bits", "facility", "card", "frame"),
    [(26, 1, 1, "80800080"), (26, 123, 45678, "bdd93740"), (34, 123, 45678, "003dd93700")],
)
def test_wiegand_vectors(bits, facility, card, frame):
    assert encode_wiegand(facility << 16 | card, bits).hex() == frame
    assert decode_wiegand(bytes.fromhex(frame), bits) == facility << 16 | card


@given(st.integers(0, 2**24 - 1), st.sampled_from([26, 34]), st.integers(0, 25))
def test_wiegand_refuses_any_flipped_bit(number, bits, position):
    frame = bytearray(encode_wiegand(number, bits))
    frame[position // 8] ^= 0x80 >> position % 8
    assert decode_wiegand(frame, bits) is None


def test_lcus_vectors():
    assert (lcus.command(1, on=True).hex(), lcus.command(2, on=False).hex()) == ("a00101a2", "a00200a2")


def test_a_damaged_list_of_relays_is_mended_by_the_next_daemon(tmp_path):
    for relays in ([GpioRelay(type="gpio", line="GPIO17", active_low=True)], []):
        (tmp_path / "relays.json").write_text("[{")
        with pytest.raises(StoreError, match="Start the daemon"):
            noted_relays(tmp_path)
        note_relays(tmp_path, relays)
        assert noted_relays(tmp_path) == relays


def test_a_keypad_clears_and_forgets():
    keypad = Keypad()
    assert keypad.press(b"99\x7f12\r\n\x02AB\x037", 0) == ["12", "AB"]
    assert keypad.press(b"34#", 11) == ["34"]


class Kernel(AbstractContextManager):
    """Stands in for a chip and for a request of its lines, as no GPIO exists here. It keeps the pin's level."""

    def __init__(self):
        self.levels, self.consumer, self.edges = [1], "", 0
        self.fd, self.interrupt = os.pipe()

    def get_info(self):
        return SimpleNamespace(num_lines=2)

    def get_line_info(self, offset):
        return SimpleNamespace(
            name=["GPIO4", "GPIO17"][offset], used=bool(self.consumer), consumer=self.consumer
        )

    def request_lines(self, config, consumer):
        (self.settings,) = config.values()
        if self.settings.direction == Direction.OUTPUT:
            self.set_value("GPIO17", self.settings.output_value)
        return self

    def set_value(self, line, value):
        self.levels.append(value.value ^ self.settings.active_low)

    def get_value(self, line):
        return Value(self.levels[-1] ^ self.settings.active_low)

    def pull(self, level):
        self.levels.append(level)
        self.edges += os.write(self.interrupt, b".")

    def wait_edge_events(self, timeout):
        return self.edges > 0

    def read_edge_events(self):
        self.edges -= len(os.read(self.fd, 99))

    def __exit__(self, *_):
        pass


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    (tmp_path / "gpiochip4").touch()
    kernel = Kernel()
    monkeypatch.setattr("heartlatch.drivers.door.gpio._DEVICES", tmp_path)
    monkeypatch.setattr("gpiod.Chip", lambda _: kernel)
    return kernel


@pytest.mark.parametrize(("active_low", "levels"), [(False, [0, 1, 0, 0]), (True, [1, 0, 1, 1])])
def test_a_gpio_relay_is_off_at_start_at_stop_and_on_reset(kernel, active_low, levels):
    relay = GpioRelay(type="gpio", line="GPIO17", active_low=active_low)

    async def stopped_in_mid_pulse():
        running = asyncio.create_task(relay.run())
        await asyncio.sleep(0)
        await relay.unlock(None)
        running.cancel()
        await asyncio.wait([running])
        with pytest.raises(LinkError, match="cannot be driven"):
            await relay.unlock(None)
        await relay.reset()

    asyncio.run(stopped_in_mid_pulse())
    assert kernel.levels[1:] == levels
    assert kernel.settings.bias == (Bias.PULL_UP if active_low else Bias.PULL_DOWN)
    with pytest.raises(LinkError, match="no GPIO line called GPIO9"):
        asyncio.run(relay.model_copy(update={"line": "GPIO9"}).reset())


def test_a_gpio_switch_reports_its_level_and_replays_no_old_press(kernel):
    readings, reported = [], asyncio.Queue()

    async def pressed():
        watching = asyncio.create_task(GpioSwitch(type="gpio", line="GPIO4").watch(reported.put_nowait))
        readings.append(await reported.get())
        for levels in ([0], [1], [0, 1], [0]):  # a replay of the old press would come before the last
            for level in levels:
                kernel.pull(level)
            while kernel.edges or not reported.empty():
                readings.append(await reported.get())
        watching.cancel()

    asyncio.run(asyncio.wait_for(pressed(), 10))
    assert [closed for closed, _ in groupby(readings)] == [False, True, False, True]


def config_with(**door):
    sensors, door = (
        {"s": {"serial": "s.pty", "rate": 250}},
        {"sensor": "s", "mode": "identify", "allow": ["staff"]} | door,
    )
    return Config.parse({"state": "state", "sensors": sensors, "doors": {"lab": door}}, read_keys=False)


def test_doctor_examines_gpio_lines_without_taking_them(kernel, monkeypatch):
    config = config_with(
        outputs=[{"type": "gpio", "line": "GPIO17", "active_low": True}],
        emergency={"type": "gpio", "line": "GPIO99"},
    )
    for kernel.consumer, status in (("", "ok"), ("heartlatch", "ok"), ("w1-gpio", "problem")):
        relay, switch = check_lines(config)
        assert (relay.status, switch.status) == (status, "problem")
    assert "in use by w1-gpio" in relay.detail
    assert "no GPIO line called GPIO99" in switch.detail
    assert kernel.levels == [1]

    def refuse(path):
        raise PermissionError

    monkeypatch.setattr("gpiod.Chip", refuse)
    assert "Add the daemon's user to the group" in next(check_lines(config)).detail


@pytest.mark.parametrize(
    ("badges", "bits", "status"),
    [
        (["255:65535"], 26, "ok"),
        (["1", "256:0"], 26, "problem"),
        (["256:0"], 34, "ok"),
        ([str(2**39)], 34, "problem"),
        (["0D0BA996"], 34, "problem"),
        (["12:34:56:78"], 34, "problem"),  # the panel may know somebody else as 12345678
        ([], 26, "problem"),
    ],
)
def test_doctor_finds_the_badges_that_a_panel_cannot_be_given(badges, bits, status):
    config = config_with(outputs=[{"type": "osdp", "serial": "bus", "key_file": "key", "bits": bits}])
    people = Person(name="ann", badges=badges, groups=["Staff"]), Person(name="outsider", badges=["FFFF"])
    (result,) = check_badges(config, {one.id: one for one in people}, None)
    assert (result.status, "for ann." in result.detail) == (status, status == "problem")
    assert ("bits = 34" in result.detail) == (badges == ["1", "256:0"])


def test_a_credential_is_not_written_late_by_a_stalled_loop(tmp_path, stack):
    bus, key = stack.enter_context(Wire(tmp_path / "bus")), bytes(range(16))
    (tmp_path / "key").write_text(key.hex())
    output = OsdpOutput.parse({"type": "osdp", "serial": tmp_path / "bus", "key_file": tmp_path / "key"})
    flags = [osdp.LibFlag.EnforceSecure]
    panel = osdp.ControlPanel([osdp.PDInfo(0, bus, key, flags=flags)], osdp.LogLevel.Emergency)
    panel.start()
    stack.callback(panel.stop)

    def unlock(badge, seconds):
        return output.unlock(
            Unlock("1", "lab", 5, datetime.now(UTC), time.monotonic() + seconds, "alice", badge)
        )

    async def stall():
        session = asyncio.create_task(output.run(tmp_path))
        assert await asyncio.to_thread(panel.sc_wait, 0, 20)
        assert await unlock("1001", 5) == "credential_sent"
        assert (await asyncio.to_thread(panel.get_event, 0)).data == encode_wiegand(1001, 26)
        deadline_s, stall_s = 0.1, 0.15
        late = asyncio.create_task(unlock("1002", deadline_s))
        await asyncio.sleep(0)
        time.sleep(stall_s)  # noqa: ASYNC251
        with pytest.raises(LinkError, match="withdrawn"):
            await late
        await session

    asyncio.run(stall())
    assert panel.get_event(0, 0.5) is None
    assert "pd" not in [thread.name for thread in threading.enumerate()]
