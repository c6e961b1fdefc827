import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartlatch.drivers.formats import Drop
from heartlatch.drivers.formats.signed import Challenges, Verifier, sign
from rig.programs import ROOT

KEY = bytes(range(16))


class Link:
    def __init__(self):
        self.challenges = Challenges()
        self.verifier = Verifier(KEY, "ecg/lab", self.challenges, 0)
        self.renew(1)

    def renew(self, now):
        self.challenge = self.challenges.issue(now).encode()

    def batch(self, counter, key=KEY, topic="ecg/lab"):
        return sign(key, topic, self.challenge, counter, b"[1]")

    def open(self, message, now=1.5):
        parts = self.verifier.open(message, now)
        return [("gap" if part.gap else "refused") if isinstance(part, Drop) else part for part in parts]


@pytest.fixture
def link():
    return Link()


def test_the_specification_s_vectors():
    text = (ROOT / "docs/signed-link.md").read_text()
    vectors = re.findall(
        r"key +(\w+)\n +topic +(\S+)\n +challenge +(\S+)\n +counter +(\d+)\n +batch +(\S+)\n +message +([\w \n]+?)\n\n",
        text,
    )
    assert len(vectors) == 2
    for key, topic, challenge, counter, batch, message in vectors:
        signed = sign(bytes.fromhex(key), topic, challenge.encode(), int(counter), batch.encode())
        assert signed == bytes.fromhex(message)


def test_batches_count_once_and_in_order(link):
    seen = [link.open(link.batch(counter)) for counter in (7, 8, 8, 7, 10, 9)]
    assert seen == [[b"[1]"], [b"[1]"], ["refused"], ["refused"], ["gap", b"[1]"], ["refused"]]


def test_only_the_key_and_the_topic_sign(link):
    for message in (b"", b"[1]", link.batch(0, key=KEY[::-1]), link.batch(0, topic="ecg/other")):
        assert link.open(message) == ["refused"]


@given(st.integers(0, 42), st.integers(1, 255))
def test_any_changed_byte_is_refused(place, flip):
    link = Link()
    message = bytearray(link.batch(0))
    message[place] ^= flip
    assert link.open(bytes(message)) == ["refused"]


def test_a_delayed_batch_is_refused(link):
    assert link.open(link.batch(0), now=3.01) == ["refused"]
    assert link.open(link.batch(0), now=2.99) == [b"[1]"]


def test_a_sensor_may_restart_its_counter_but_its_old_batches_stay_dead(link):
    old, unsent = link.batch(500), link.batch(501)
    assert link.open(old) == [b"[1]"]
    link.renew(1.4)
    assert link.open(link.batch(0)) == ["gap", b"[1]"]
    assert link.open(old) == link.open(unsent) == ["refused"]


def test_neither_a_restart_nor_a_reload_revives_a_batch(link):
    message = link.batch(0)
    assert Link().open(message) == ["refused"]
    link.verifier = Verifier(KEY, "ecg/lab", link.challenges, 1.2)
    assert link.open(message) == ["refused"]
