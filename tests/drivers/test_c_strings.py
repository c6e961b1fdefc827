"""Payloads as Arduino clients send them, with the NUL that ends a C string."""

import asyncio
import json

import numpy as np
import pytest

from heartlatch.drivers.door.inputs import Report, read_report
from heartlatch.drivers.formats.packed import TYPES, Packed
from heartlatch.drivers.probe import probe_topic, topics
from heartlatch.drivers.sensors import SensorSettings
from heartlatch.errors import LinkError
from rig.programs import ALICE
from tests.drivers.decoding import told

BLOCKS = (512 + 200 * ALICE.record(4).samples).round().astype(int).reshape(-1, 25).tolist()
ROWS = [",".join(map(str, block)).encode() for block in BLOCKS]


@pytest.mark.parametrize("end", [b"\0", b"\r\n\0", bytes(40)])
@pytest.mark.parametrize("text", [b"5,7", b"[5,7]", b'{"ecg":[5,7]}', b"5\n7"])
def test_samples_are_read(text, end):
    codec = SensorSettings.parse({"mqtt": "ecg", "rate": 250, "trust_broker": True}).codec()
    assert told(codec.decode(text + end)) == [5, 7]
    assert told(codec.decode(b"5\0" + text)) == ["gap"]


def test_badges_and_switches_are_read():
    assert read_report(b"1001\0", "badge", 0) == Report(b"1001")
    assert read_report(b"10\x0001\0", "badge", 0) == Report(b"10\x0001")
    assert read_report(b'{"state":"ON","time":5}'.ljust(2000, b"\0"), "state", 99) == Report(
        b"ON", on_time=False
    )


def test_probe_never_calls_text_binary(broker, subscriber, monkeypatch):
    monkeypatch.setattr(topics, "_SAMPLE_S", 0.5)
    objects = [{"unit": "µV", "b": block, "n": n} for n, block in enumerate(BLOCKS)]
    sent = {
        "rows": [row + b"\0" for row in ROWS],
        "padded": [row.ljust(256, b"\0") for row in ROWS],
        "single": [b"%d\0" % block[0] for block in BLOCKS],
        "json": [json.dumps(one, ensure_ascii=False).encode() + b"\0" for one in objects],
        "damaged": [b"\xff\x01" if n % 5 == 4 else row for n, row in enumerate(ROWS)],
        "stale": [row + b"\0\x91\x02\xfe" * 26 for row in ROWS],
    }

    async def probed(name):
        probing, number = asyncio.create_task(probe_topic(name, broker.settings, bool)), 0
        while not probing.done():
            subscriber.send(name, sent[name][number % len(ROWS)])
            number += 1
            await asyncio.sleep(0.02)
        try:
            return probing.result().settings.format
        except LinkError as error:
            return "refused" if "neither JSON nor numbers" in str(error) else error

    async def together():
        return await asyncio.gather(*map(probed, sent))

    assert asyncio.run(together()) == ["text"] * 5 + ["refused"]


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    ("level", "gain"), [(0, 0), (0, 100), (512, 200), (2500, 300), (8192, 2000), (12336, 900)]
)
@pytest.mark.parametrize("size", [1, 25])
def test_nor_packed_samples_text(name, level, gain, size):
    blocks = (level + gain * ALICE.record(2).samples).reshape(-1, size)
    assert not topics.is_text([Packed(name).encode(np.array(block)) for block in blocks])
