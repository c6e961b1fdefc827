"""Keys, status and outages, with libosdp's own panel and reader at the other end of a pty."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import osdp
import pytest
from osdp import Capability, LibFlag, StatusReportType, commands

from heartlatch.access.messages import Prompt
from heartlatch.drivers.door.osdp import OsdpOutput, OsdpReader, encode_wiegand
from heartlatch.drivers.door.panel_key import PanelKey
from heartlatch.drivers.door.reader import INDICATIONS
from heartlatch.errors import LinkError, StoreError
from rig.programs import FRONT, Wire, cli, until

KEY, NEW_KEY = bytes(range(16)), bytes(range(100, 116))
LINK = '[{ type = "osdp", serial = "bus", key_file = "key" }]'


@pytest.fixture
def bus(tmp_path, stack):
    (tmp_path / "key").write_text(KEY.hex())
    return stack.enter_context(Wire(tmp_path / "bus"))


@pytest.fixture
def link(tmp_path, bus):
    return {"type": "osdp", "serial": tmp_path / "bus", "key_file": tmp_path / "key"}


class Door:
    def __init__(self):
        self.prompt, self.badges, self.faults = Prompt.BADGE, [], []
        self.badge, self.report = self.badges.append, self.faults.append

    def reports(self, text):
        until(lambda: self.faults and text in (self.faults[-1] or "working"), what=lambda: self.faults)


@contextmanager
def running(job):
    """Our end of the link, on a loop of its own."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(job)
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])])
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
    with suppress(asyncio.CancelledError):
        task.result()


@contextmanager
def started(device):
    device.start()
    try:
        yield device
    finally:
        device.stop()


def reader_on(bus, key, flag=LibFlag.EnforceSecure):
    bus.flush()
    abilities = osdp.PDCapabilities([(Capability.LEDControl, 1, 1), (Capability.AudibleControl, 1, 1)])
    return started(
        osdp.PeripheralDevice(osdp.PDInfo(0, bus, key, flags=[flag]), abilities, osdp.LogLevel.Emergency)
    )


def panel_on(bus, key, flags=(LibFlag.EnforceSecure,)):
    return started(osdp.ControlPanel([osdp.PDInfo(0, bus, key, flags=[*flags])], osdp.LogLevel.Emergency))


def outcome(panel, command):
    statuses = []
    panel.set_command_completion_handler(lambda _, __, status: statuses.append(status))
    until(lambda: panel.submit_command(0, command))
    return until(lambda: statuses)[0]


def configured(tmp_path, toml):
    (tmp_path / "c.toml").write_text(f'state = "state"\n{toml}')
    return "--config", tmp_path / "c.toml"


def test_a_reader_that_comes_late_or_loses_power_is_reported_and_taken_back(bus, link, monkeypatch):
    monkeypatch.setattr("heartlatch.drivers.door.osdp._PATIENCE_S", 1.0)
    door = Door()
    with running(OsdpReader.parse(link).watch(door)):
        for number in (1001, 1002):
            door.reports("does not answer")
            with reader_on(bus, KEY) as reader:
                door.reports("working")
                assert reader.get_command(10).permanent.on_color == osdp.LEDColor.Red
                reader.submit_event(osdp.events.CardRead(data=encode_wiegand(number, 26), bits=26))
                until(lambda number=number: str(number) in door.badges)


def test_a_pin_that_was_keyed_in_while_the_link_was_down_is_dropped(bus, link, monkeypatch):
    monkeypatch.setattr("heartlatch.drivers.door.osdp._BACKLOG_S", 30)  # or a loaded machine could outlast it
    door = Door()
    with reader_on(bus, KEY) as reader:
        reader.submit_event(osdp.events.KeyPress(data=b"583920\r"))
        reader.submit_event(osdp.events.CardRead(data=encode_wiegand(1001, 26), bits=26))
        with running(OsdpReader.parse(link).watch(door)):
            assert until(lambda: door.badges) == ["1001"]


def test_a_reader_shows_each_prompt_and_beeps_at_a_decision(bus, link):
    door = Door()
    assert INDICATIONS.keys() == {*Prompt}
    with reader_on(bus, KEY) as reader, running(OsdpReader.parse(link).watch(door)):
        for door.prompt, colour, blinks, beeps in (
            (Prompt.BADGE, "Red", False, 0),
            (Prompt.HOLD_STILL, "Amber", True, 0),
            (Prompt.GRANTED, "Green", False, 1),
            (Prompt.DENIED, "Red", True, 3),
        ):
            light = reader.get_command(10).permanent
            assert (light.on_color.name, bool(light.off_count)) == (colour, blinks)
            if beeps:
                assert reader.get_command(10).rep_count == beeps


def test_only_the_command_gives_a_new_reader_its_key(bus, link, tmp_path, monkeypatch):
    monkeypatch.setattr("heartlatch.drivers.door.osdp._PATIENCE_S", 1.0)
    config = configured(tmp_path, FRONT.replace("identify", "verify") + f"doors.front.readers = {LINK}")
    door = Door()
    with reader_on(bus, None, LibFlag.InstallMode) as reader:
        with running(OsdpReader.parse(link).watch(door)):
            door.reports("doors key-reader")
        assert (reader.get_command(0), None in door.faults) == (None, False)
        assert cli("doors", "key-reader", "front", *config).returncode == 0
        assert reader.get_command(0) == commands.Keyset(data=KEY)


def test_a_reader_with_another_key_is_not_called_keyed(bus, link):
    with (
        reader_on(bus, NEW_KEY, LibFlag.IgnoreUnsolicited),
        pytest.raises(LinkError, match="into install mode"),
    ):
        asyncio.run(OsdpReader.parse(link).give_key())


def test_the_default_key_is_never_a_link_s_key(link):
    link["key_file"].write_text(b"0123456789:;<=>?".hex())
    with pytest.raises(LinkError, match="default key"):
        asyncio.run(OsdpReader.parse(link).give_key())


def test_a_panel_s_queries_are_answered_and_its_key_outlasts_a_restart(bus, link, tmp_path):
    output = OsdpOutput.parse(link)
    with running(output.run(tmp_path / "state")), panel_on(bus, KEY) as panel:
        assert panel.sc_wait(0, 20)
        assert panel.check_capability(0, Capability.CardDataFormat) == (1, 0)
        for kind, report in ((StatusReportType.Local, bytes(2)), (StatusReportType.Reader, b"")):
            assert outcome(panel, commands.Status(type=kind)) is osdp.CompletionStatus.Ok
            assert panel.get_event(0) == osdp.events.Status(type=kind, report=report)
        assert outcome(panel, commands.Comset(address=9)) is osdp.CompletionStatus.Failed
        assert outcome(panel, commands.Keyset(data=NEW_KEY)) is osdp.CompletionStatus.Ok
    with running(output.run(tmp_path / "state")), panel_on(bus, NEW_KEY) as panel:
        assert panel.sc_wait(0, 20)
    assert output.panel_key(tmp_path / "state").file.stat().st_mode & 0o777 == 0o600


def test_a_key_that_cannot_be_kept_is_refused(bus, link, tmp_path, caplog):
    output = OsdpOutput.parse(link)
    output.panel_key(tmp_path).file.with_suffix(".new").mkdir()
    with running(output.run(tmp_path)), panel_on(bus, KEY) as panel:
        assert outcome(panel, commands.Keyset(data=NEW_KEY)) is osdp.CompletionStatus.Failed
        assert panel.sc_wait(0, 20)
    assert "cannot be kept" in caplog.text
    assert output.panel_key(tmp_path).read() == KEY


def test_a_panel_s_key_belongs_to_one_link_and_never_falls_back_when_damaged(tmp_path):
    (key := PanelKey(tmp_path, tmp_path / "bus", KEY)).keep(NEW_KEY)
    assert PanelKey(tmp_path, tmp_path / "other", KEY).read() == KEY
    assert PanelKey(tmp_path, tmp_path / "bus", KEY[::-1]).read() == KEY[::-1]
    key.file.write_text("64")
    with pytest.raises(StoreError, match="damaged"):
        key.read()


def test_a_panel_sets_the_first_key_in_install_mode(bus, link, tmp_path):
    config = configured(tmp_path, FRONT + f"doors.front.outputs = {LINK}")
    output = OsdpOutput.parse(link)
    with pytest.raises(LinkError, match="set no key"):
        asyncio.run(output.take_key(tmp_path / "state", 0.05))
    with ThreadPoolExecutor() as pool:
        done = pool.submit(cli, "doors", "key-from-panel", "front", "--seconds", 30, *config)
        while not done.done():  # libosdp's panel gives up on a reader that starts late
            with panel_on(bus, NEW_KEY, flags=()), suppress(TimeoutError):
                done.result(7)
    assert done.result().returncode == 0, done.result().stderr
    assert output.panel_key(tmp_path / "state").read() == NEW_KEY
