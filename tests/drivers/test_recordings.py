import shutil
from itertools import count

import numpy as np
import pytest
import wfdb

from heartlatch.drivers.recordings import read
from heartlatch.errors import RecordingError

VALUES = (np.sin(np.arange(200) / 3) * 1.5).round(3)
TITLES = (
    "V5",
    "12 lead ECG",
    "2024-05-01",
    "3 May 12:30",
    "ECG\n-----",
    "# 1",
    "(mV)",
    "心电图",
    "\ufffd\ufffd 2",
)


def table(row, header="", ending="\n"):
    return header + "".join(row(number, value) + ending for number, value in enumerate(VALUES))


def comma(number):
    return f"{number:.3f}".replace(".", ",")


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        (table(lambda _, v: f"{v}"), 111),
        (table(lambda _, v: f"{v}", "\ufeffMy ECG, taken on 3 May\n\nECG\n", "\r\n\r\n"), 111),
        *((table(lambda _, v: f"{v}", f"{title}\n"), 111) for title in TITLES),
        (table(lambda _, v: comma(v)), 111),
        (table(lambda _, v: f'"{comma(v)}"', 'Sample Rate,"513,625 hertz"\nUnit,µV\n'), 513.625),
        (table(lambda n, v: f"{n / 250},{v}", "Time,ECG\n"), 250),
        (table(lambda n, v: f"{comma(n / 250)};{comma(v)};", "title;;\n;;\nTIME (s);EKG;\n"), 250),
        (table(lambda n, v: f"{2 * n}\t{v}"), 500),
        (table(lambda n, v: f"{n}  {v}"), 111),
        (table(lambda n, v: f"{n}, {v}", "time_ms, ecg\n"), 1000),
        (table(lambda _, v: f"{-v},{v},0.5", "II,I,III\n"), 111),
    ],
    ids=count(),
)
def test_text_as_people_save_it(tmp_path, text, rate):
    (file := tmp_path / "ecg.csv").write_text(text)
    recording = read(file, 111)
    assert (recording.samples.tolist(), recording.rate) == (VALUES.tolist(), rate)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("\0\1\2" * 999, "no rows of numbers"),
        ("1\n2\noops\n3\n", "line 3 has 'oops'"),
        ("5x2\n1\n3\n2\n", "line 1 has '5x2'"),
        ("ECG\n???\n1\n3\n2\n", r"line 2 has '\?\?\?'"),
        ("\uff15\uff0e\uff11\n1\n3\n2\n", "line 1 has"),
        ("0.0,oops\n0.004,1\n0.008,3\n0.012,2\n", "line 1 has 'oops'"),
        ("nan\nNaN\n!\n", "no valid samples"),
        ("1\n1e300\n0\n", "beyond"),
        ("5,12\n4,98\n5,33\n", "two columns or one number"),
        ("a,b\n1.0,2\n0.5,1\n2.0,3\n", r"Pick one of 0 \(a\), 1 \(b\)"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_unusable_text_names_the_cause(tmp_path, text, message):
    (file := tmp_path / "ecg.txt").write_text(text)
    with pytest.raises(RecordingError, match=message):
        read(file, 250)


def test_a_rate_is_never_guessed(tmp_path):
    (file := tmp_path / "ecg.txt").write_text("1\n!\n0\n")
    with pytest.raises(RecordingError, match="--rate"):
        read(file)
    assert np.isnan(read(file, 250).samples).tolist() == [False, True, False]


@pytest.fixture
def record(tmp_path):
    values = np.column_stack([VALUES, -VALUES])
    values[5, 1] = np.nan
    path = tmp_path / "two"
    wfdb.write_signals(
        path, values, fs=360, kind="physical", formats=["16"] * 2, channel_names=["II", "I"], units=["mV"] * 2
    )
    return path


def test_wfdb_by_any_of_its_names_and_leads(record):
    for name in (record, f"{record}.hea", f"{record}.dat"):
        assert read(name).rate == 360
        assert np.flatnonzero(np.isnan(read(name).samples)).tolist() == [5]
    for channel in (0, "0", "ii"):
        assert np.allclose(read(record, channel=channel).samples, VALUES, atol=1e-3)
    with pytest.raises(RecordingError, match="no channel 'V9'"):
        read(record, channel="V9")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.with_suffix(".dat").write_bytes(b"\0" * 101), "truncated or damaged"),
        (lambda path: path.with_suffix(".dat").unlink(), "two.dat"),
        (lambda path: path.with_suffix(".hea").write_text("?"), "truncated or damaged"),
        (lambda path: path.with_suffix(".hea").write_text("two 0 360 200"), "holds no signal"),
        (lambda path: shutil.rmtree(path.parent), "no such file"),
    ],
)
def test_a_damaged_record_names_the_cause(record, damage, message):
    damage(record)
    with pytest.raises(RecordingError, match=message):
        read(record)


def test_heartprint_padding_is_no_signal(data):
    assert len(read(next((data / "heartprint/Session-1/001").iterdir()), 250).samples) == 3747
