"""The clock is trusted only on evidence. The files of each machine are stand-ins for the kernel's and systemd's."""

import json
import time

import pytest

from heartlatch.daemon import clock as module
from heartlatch.daemon.clock import Clock

RTC, TIMESYNCD = "sys/class/rtc/rtc0/", {"run/systemd/timesync/.keep": ""}
BOARD, FAKE_HWCLOCK = {"sys/firmware/devicetree/base/model": "a board"}, {"etc/fake-hwclock.data": ""}
SYNCHRONISED = {"run/systemd/timesync/synchronized": ""}
NO_BATTERY, BATTERY = {RTC + "battery_voltage": 4273}, {RTC + "battery_voltage": 3_010_000}
AT_1970, RUNNING = {RTC + "since_epoch": 45}, {RTC + "since_epoch": time.time}
A_DAY_AHEAD = {RTC + "since_epoch": lambda: time.time() + 86400}
PI_5 = BOARD | TIMESYNCD | NO_BATTERY | AT_1970


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Puts files in place of the real machine's, whose kernel no time service has reached."""
    monkeypatch.setattr(module, "_ROOT", tmp_path)
    monkeypatch.setattr(module, "_ASK_EVERY_S", 0)
    monkeypatch.setattr(module, "_kernel_error_us", lambda: 16_000_000)

    def with_files(files):
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{int(value()) if callable(value) else value}\n")

    return with_files


@pytest.mark.parametrize(
    ("files", "trusted"),
    [
        pytest.param({}, True, id="a container or a VM"),
        pytest.param(RUNNING | TIMESYNCD, True, id="a PC without a network"),
        pytest.param(AT_1970, False, id="a PC with a flat battery"),
        pytest.param({RTC + "name": "rtc-pcf8523"}, False, id="a hardware clock that cannot be read"),
        pytest.param(PI_5, False, id="a Pi 5 without a battery"),
        pytest.param(PI_5 | RUNNING, False, id="the same, with the guess written to its clock"),
        pytest.param(TIMESYNCD | AT_1970, False, id="another board without a battery"),
        pytest.param(PI_5 | BATTERY | RUNNING, True, id="a Pi 5 with a battery"),
        pytest.param(PI_5 | SYNCHRONISED, True, id="a Pi 5 with a network"),
        pytest.param(TIMESYNCD, False, id="no hardware clock, and timesyncd"),
        pytest.param(FAKE_HWCLOCK, False, id="no hardware clock, and fake-hwclock"),
        pytest.param(BOARD, False, id="no hardware clock, and chrony"),
        pytest.param(FAKE_HWCLOCK | A_DAY_AHEAD, False, id="a hardware clock that nothing has read"),
    ],
)
def test_the_time_of_a_power_cut_is_not_taken_for_the_present(machine, files, trusted):
    machine(files)
    assert [Clock(saved).now().trusted for saved in (None, time.time() - 30)] == [trusted] * 2


def test_a_clock_that_has_jumped_is_doubted_until_the_time_server_answers(machine):
    now = time.time()
    assert [Clock(now + by).now().trusted for by in (-9999, 9999, -(10**7))] == [True, False, False]
    clock = Clock(now + 9999)
    machine(SYNCHRONISED)
    clock.check()
    assert clock.now().trusted


def test_chrony_vouches_through_the_kernel(machine, monkeypatch):
    machine(BOARD)
    clock = Clock(None)
    assert not clock.now().trusted
    monkeypatch.setattr(module, "_kernel_error_us", lambda: 9776)
    clock.check()
    assert clock.now().trusted


@pytest.mark.parametrize(("answer", "trusted"), [("echo yes", True), ("echo no", False), ("exit 1", False)])
def test_systemd_is_asked_where_the_unit_forbids_asking_the_kernel(
    machine, monkeypatch, tmp_path, answer, trusted
):
    machine(BOARD | {"bin/timedatectl": f"#!/bin/sh\n{answer}"})
    (tmp_path / "bin/timedatectl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(module, "_kernel_error_us", lambda: None)
    assert Clock(None).now().trusted == trusted


def test_the_kernel_s_bound_is_read_from_the_right_field():
    assert (error_us := module._kernel_error_us()) is None or 0 < error_us <= 16_000_000  # noqa: SLF001


def test_an_operator_s_word_outlasts_a_restart_but_not_a_boot(machine, monkeypatch):
    machine(PI_5)
    clock = Clock(None)
    assert not Clock(clock.latest).now().trusted
    clock.vouch()
    saved = json.loads(json.dumps(clock.latest))
    assert Clock(saved).now().trusted
    for uptime in (5.0, saved["uptime"] + 60):
        monkeypatch.setattr(module, "_uptime", lambda uptime=uptime: uptime)
        assert not Clock(saved).now().trusted
