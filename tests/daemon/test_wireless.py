"""A wireless door, against a broker whose other clients hear, repeat, forge and delay its messages."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from heartlatch.daemon.config import Config
from heartlatch.daemon.web.client import call, call_now
from heartlatch.drivers.formats.signed import CHALLENGE_LIFE_S, Challenges, Verifier, sign
from heartlatch.errors import ConfigError, HeartlatchError
from heartlatch.testing import VirtualSite
from rig.programs import ALICE, BADGE_LAB, Subscriber, cli, outcomes, play, until

INSIDE, OUTSIDE = bytes(range(16)), bytes(range(1, 17))
WIRELESS = """doors.lab.wireless = [
  { topic = "hardware/inside", key_file = "inside.key", has = ["lock", "exit_button", "contact"] },
  { topic = "hardware/outside", key_file = "outside.key", has = ["reader"] },
]
"""


class Device:
    """A board's end of the link, which says only what a test tells it to."""

    def __init__(self, client, topic, key):
        self.client, self.topic, self.key = client, topic, key
        self._counter, self._challenges = 0, Challenges()
        self.verifier = Verifier(key, f"{topic}/command", self._challenges, 0)

    def signed(self, key=None, **news):
        self._counter += 1
        report = json.dumps({"challenge": self._challenges.issue(time.monotonic()), **news}).encode()
        challenge = self.client.on("heartlatch/challenge", 1)[-1].payload
        return sign(key or self.key, f"{self.topic}/report", challenge, self._counter, report)

    def send(self, message, **options):
        self.client.publish(f"{self.topic}/report", message, **options)
        return message

    def report(self, **news):
        return self.send(self.signed(**news))

    def command(self, number):
        """A command, once it has come. The device reports meanwhile."""
        until(lambda: self.report() and (time.sleep(0.1) or len(self.client.on("/command")) >= number))
        [payload] = self.verifier.open(self.client.on("/command")[number - 1].payload, time.monotonic())
        return json.loads(payload)


@pytest.fixture(autouse=True)
def _keys(tmp_path):
    (tmp_path / "inside.key").write_text(INSIDE.hex())
    (tmp_path / "outside.key").write_text(OUTSIDE.hex())


@pytest.fixture
def door(state, start, broker, stack):
    daemon = start(broker.toml + BADGE_LAB + WIRELESS + "doors.lab.unlock_seconds = 1\n")
    client = stack.enter_context(Subscriber(broker, "#"))
    return daemon, Device(client, "hardware/inside", INSIDE), Device(client, "hardware/outside", OUTSIDE)


def test_a_signed_badge_and_a_touch_send_a_signed_unlock_and_then_a_lock(door, broker):
    daemon, inside, outside = door
    outside.report(badge="1001")
    inside.client.sees("door/lab/state", prompt="touch")
    inside.report()
    play((broker, "ecg/lab"), ALICE.record(8, visit=1), release=False)
    unlock = inside.command(1)
    inside.report(opened=unlock["id"])
    assert unlock == {"id": daemon.events(1)[0]["id"], "seconds": 1}
    assert inside.command(2) == {"seconds": 0}
    assert [one for one in outcomes(daemon.events()) if one != "wireless2_failed"] == ["alice"]


def test_nothing_that_is_forged_repeated_late_or_from_the_wrong_device_is_heard(door):
    daemon, inside, outside = door
    late = inside.signed(exit=True)
    inside.send(inside.signed(key=OUTSIDE, exit=True))
    inside.send(b'{"exit": true}')
    inside.send(outside.signed(key=INSIDE, exit=True))  # for another topic
    inside.report(exit="yes")
    inside.report(badge="1001")
    outside.report(exit=True, open=True)
    inside.client.publish("heartlatch/door/lab/badge", "1001")
    time.sleep(CHALLENGE_LIFE_S + 0.1)
    inside.send(late)
    outside.send(outside.report(badge="9999"))
    for cause in ("wrong signature", "not signed", "not a report", "late or replayed", "repeated"):
        daemon.says(cause)
    inside.report(open=False)
    inside.client.sees("door/lab/state", prompt="denied", open=False, lock="locked")
    assert [one["reason"] for one in daemon.events() if "alarm" not in one["event_type"]] == ["unknown_badge"]
    assert not inside.client.on("/command")

    inside.report(exit=True)
    assert inside.command(1)["seconds"] == 1


def test_an_unlock_waits_for_the_first_challenge_of_the_lock(door, state):
    _, inside, _ = door
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(call_now, state, "POST", "doors/lab/unlock")
        inside.client.sees("door/lab/state", lock="unlocked")
        inside.report(opened=inside.command(1)["id"])
    assert asked.result()["reason"] == "operator"


def test_an_unlock_that_is_still_waiting_is_withdrawn_by_a_lockdown(door, state):
    _, inside, _ = door
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(call_now, state, "POST", "doors/lab/unlock")
        inside.client.sees("door/lab/state", lock="unlocked")
        call(state, "PUT", "lockdown")
        inside.client.sees("door/lab/state", lock="locked")
        inside.report()
    assert "did not get through" in str(asked.exception())
    assert not inside.client.on("/command")


def test_a_lock_that_falls_silent_or_does_not_confirm_raises_an_alarm(door, state):
    daemon, inside, _ = door

    def alarms():
        return [one.get("detail") or "" for one in daemon.events() if one["reason"] == "wireless_failed"]

    inside.report()
    until(alarms)
    assert "No valid report comes from hardware/inside" in alarms()[0]
    inside.report()
    until(lambda: len(alarms()) == 2)
    inside.report()
    with pytest.raises(HeartlatchError, match="did not get through: Wireless device failed"):
        call_now(state, "POST", "doors/lab/unlock")
    until(lambda: "did not confirm" in alarms()[-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('has = ["reader"]', 'has = ["lock"]'), "takes no unsigned badges"),
        (('has = ["reader"]', 'has = ["reader", "contact"]'), "more than one contact"),
        (('has = ["reader"]', "has = []"), "at least 1"),
        (("hardware/outside", "hardware/inside"), "used twice"),
        (("ecg/lab", "hardware/inside/report"), "used twice"),
        (("outside.key", "inside.key"), "the same key"),
        (('"verify"', '"identify"'), "readers would be ignored"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(tmp_path, change, message):
    (file := tmp_path / "heartlatch.toml").write_text(
        f'state = "state"\nmqtt.port = 1\n{BADGE_LAB}{WIRELESS}'.replace(*change)
    )
    with pytest.raises(ConfigError, match=message):
        Config.load(file)


def test_a_virtual_site_has_the_wireless_parts(tmp_path):
    (file := tmp_path / "heartlatch.toml").write_text(
        f'state = "state"\nmqtt.port = 1\n{BADGE_LAB}{WIRELESS}'
    )
    with VirtualSite(file) as site:
        door = site.doors["lab"]
        door.press_exit()
        door.open()
        assert [len(door.pulses["wireless"]), door.state["open"], door.state["alarms"]] == [1, True, []]


def test_simulate_says_that_its_unsigned_badge_would_not_be_heard(tmp_path, broker):
    (file := tmp_path / "heartlatch.toml").write_text(f'state = "state"\n{broker.toml}{BADGE_LAB}{WIRELESS}')
    done = cli("simulate", "--config", file, "--sensor", "lab", "--synthetic", 0, "--badge", 1001)
    assert done.returncode == 2
    assert "wireless" in done.stderr
