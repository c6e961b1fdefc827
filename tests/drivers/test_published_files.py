"""Files as devices and archives really write them, and files that are too long to hold."""

import tracemalloc

import edfio
import numpy as np
import pytest

from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.drivers.recordings import edf, physionet, read, read_leads, stream, text
from heartlatch.errors import RecordingError
from heartlatch.simulator import SyntheticPerson

pytestmark = pytest.mark.filterwarnings("error")


def ecg(rate=250, seconds=20):
    samples = SyntheticPerson(1).record(seconds, rate).samples
    return (1000 * samples / np.abs(samples).max()).round()


def saved(tmp_path, header, *columns, separator=","):
    rows = (separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))
    (file := tmp_path / "ecg.csv").write_text(header + "".join(rows))
    return file


def gaps(recording):
    return np.flatnonzero(np.isnan(recording.samples)).tolist()


def arrivals(rate, packet, jitter_s, *, backdated, seconds=20):
    """The times that a logger notes for samples that come in packets, each of them late."""
    rows = np.arange(seconds * rate)
    ends = np.arange(packet, len(rows) + packet, packet) / rate
    arrived = np.maximum.accumulate(ends + np.random.default_rng(0).uniform(0, jitter_s, len(ends)))
    return arrived[rows // packet] - backdated * (packet - rows % packet) / rate


@pytest.mark.parametrize(
    ("rate", "packet", "jitter_s", "backdated"),
    [
        (130, 73, 0.045, True),
        (130, 73, 0.2, True),
        (130, 19, 0.045, True),
        (250, 5, 0.045, False),
        (500, 1, 0.03, True),
    ],
)
def test_times_of_arrival_are_no_gaps_but_lost_packets_still_are(tmp_path, rate, packet, jitter_s, backdated):
    times, samples = arrivals(rate, packet, jitter_s, backdated=backdated), ecg(rate)
    recording = read(saved(tmp_path, "time_s,ecg_uv\n", times, samples))
    assert (recording.rate, gaps(recording)) == (pytest.approx(rate, rel=0.003), [])
    assert len(enrol_on([track_recording(recording.samples, recording.rate)], "file").frames) > 12
    lost = slice(start := 10 * rate // packet * packet, start + rate // packet * packet)
    recording = read(saved(tmp_path, "time_s,ecg_uv\n", np.delete(times, lost), np.delete(samples, lost)))
    assert (recording.rate, gaps(recording)) == (pytest.approx(rate, rel=0.006), [start])


def test_a_stall_that_is_made_up_for_is_no_gap(tmp_path):
    times = np.arange(5000) / 250
    times[2000:2200] = times[2200]
    recording = read(saved(tmp_path, "time,ecg\n", times, ecg()))
    assert (round(recording.rate), gaps(recording)) == (250, [])


def test_times_that_jitter_from_row_to_row_are_still_a_clock(tmp_path):
    times = np.arange(5000) / 250 + np.random.default_rng(0).uniform(0, 0.02, 5000)
    recording = read(saved(tmp_path, "time,value\n", times, ecg()))
    assert (round(recording.rate), recording.lead, gaps(recording)) == (250, "value", [])


def test_an_exact_clock_shows_even_a_few_lost_samples(tmp_path):
    kept = np.delete(np.arange(5000), np.r_[1000:1005, 1300:1305, 1600:1605, 1900:1905])
    recording = read(saved(tmp_path, "time,ecg\n", kept / 250, ecg()[kept]))
    assert (recording.rate, gaps(recording)) == (250, [1000, 1295, 1590, 1885])


@pytest.mark.parametrize(
    ("header", "rate"),
    [
        ("'sample interval','ECG I'\n'0.002 sec','mV'\n", 500),
        ("'sample interval','MLII'\n'0.00277778 sec','NU'\n", 360),
        ("Sampling interval: 4 ms\nn,ecg\n", 250),
        ("Sample period (µs);1953,125\nn,ecg\n", 512),
        ("Interval=\t0.001 s\nn,ecg\n", 1000),
        ("Delta_X,0.005\nn,ecg\n", 200),
        ("Sample rate: 2 msec/sample\nn,ecg\n", 500),
        ("RR interval: 8 ms\nSampling period: 30 s\nn,ecg\n", 111),
        ("time (s),ecg\n", 111),
    ],
)
def test_a_rate_may_be_stated_as_an_interval(tmp_path, header, rate):
    recording = read(saved(tmp_path, header, range(500), ecg()[:500]), 111)
    assert (recording.rate, recording.samples.tolist()) == (rate, ecg()[:500].tolist())


@pytest.mark.parametrize("cell", ["oops", "inf", "#N/A"])
@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize(
    ("header", "time", "separator"),
    [
        ("time,ecg\n", "{:.3f}", ","),
        ("", "{:.3f}", ";"),
        ("time ecg\n", "{:.3f}", " "),
        ("t,ecg\n", "9:00:{:06.3f}", ","),
    ],
)
def test_a_bad_time_is_refused_by_line_in_the_first_row_too(tmp_path, *, cell, row, header, time, separator):
    times = [cell if number == row else time.format(number / 250) for number in range(50)]
    with pytest.raises(RecordingError, match=f"line {row + 1 + bool(header)} has"):
        read(saved(tmp_path, header, times, ecg()[:50], separator=separator))


@pytest.mark.parametrize("header", ["time,0\n", "sample,1\n", "Sample rate,250\n", "Age,45\nGain,1000\n"])
def test_a_header_that_ends_in_a_number_is_no_bad_row(tmp_path, header):
    assert len(read(saved(tmp_path, header, np.arange(50) / 250, ecg()[:50])).samples) == 50


@pytest.mark.parametrize(
    ("names", "kinds", "lead"),
    [
        ("ECG_EMG_Status1_CAL,ECG_LL-RA_CAL,ECG_LA-RA_CAL", "status ecg ecg", "ECG_LA-RA_CAL"),
        ("ECG marker,ECG noise,ECG", "marker noise ecg", "ECG"),
        ("I,ECG II,ECG III", "noise ecg ecg", "ECG II"),
        ("ECG status,a,b", "status noise ecg", "b"),
        (",,", "noise ecg marker", "channel 1"),
        ("ECG status,ECG,other", "status noise noise", "ECG"),
    ],
)
def test_a_lead_is_chosen_because_it_holds_an_ecg(tmp_path, names, kinds, lead):
    signals = {
        "ecg": ecg(seconds=12),
        "status": np.full(3000, 128),
        "marker": 100 * (np.arange(3000) % 200 < 5),
        "noise": np.random.default_rng(0).normal(size=3000).round(3),
    }
    file = saved(tmp_path, f"{names}\n", *map(signals.get, kinds.split()))
    assert read(file, 250).lead == lead
    assert read(file, 250, channel=0).samples.tolist() == signals[kinds.split()[0]].tolist()


def test_two_ecgs_without_names_are_left_to_the_user(tmp_path):
    with pytest.raises(RecordingError, match=r"more than one holds an ECG.*--channel"):
        read(saved(tmp_path, "a,b\n", ecg(), -ecg()), 250)


def published(tmp_path, first_line="A1 1 250 5000", signal_file="A1.mat"):
    (tmp_path / signal_file).write_bytes(bytes(24) + ecg().astype("<i2").tobytes())
    (tmp_path / "A1.hea").write_text(f"{first_line}\n{signal_file} 16+24 1/mV 16 0 0 0 0 ECG\n#Age: 74\n")
    return tmp_path / "A1"


@pytest.mark.parametrize(
    "first_line",
    [
        "A1.mat 1 250 5000 05-May-2020 09:49:17",
        "A1 1 250 5000 2014-05-08 05:05:15",
        "A1 1 250 5000 8 May 2014 05:05",
        "A1 1 250 0",
        "A1 1 250",
        "A1 1",
    ],
)
def test_headers_are_read_quietly_as_they_are_published(tmp_path, first_line):
    recording = read(published(tmp_path, first_line))
    assert (recording.rate, recording.samples.tolist()) == (250, ecg().tolist())


def test_a_missing_signal_file_is_named_where_it_belongs(tmp_path):
    record = published(tmp_path, "A1.mat 1 250 5000")
    (tmp_path / "A1.mat").unlink()
    with pytest.raises(RecordingError, match=f"cannot read {tmp_path}/A1.mat"):
        read(record)


@pytest.mark.parametrize("signal_file", ["A1.mat", "A1.d0", "leads.dat"])
def test_any_file_of_a_record_names_it(tmp_path, signal_file):
    published(tmp_path, signal_file=signal_file)
    (tmp_path / "A1.atr").write_bytes(b"\x12\x04\0\0")
    for name in signal_file, "A1.atr":
        assert read(tmp_path / name).samples.tolist() == ecg().tolist()
    for name in "A1.csv", "A1.asc":
        (tmp_path / name).write_text("1\n3\n2\n")
        assert read(tmp_path / name, 250).samples.tolist() == [1, 3, 2]


def test_a_signal_file_without_its_header_says_what_is_missing(tmp_path):
    published(tmp_path).with_suffix(".hea").unlink()
    with pytest.raises(RecordingError, match=r"Put A1\.hea beside it"):
        read(tmp_path / "A1.mat")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(physionet, "BLOCK_SAMPLES", 1001)
    monkeypatch.setattr(edf, "BLOCK_SAMPLES", 1001)
    monkeypatch.setattr(text, "PART_LINES", 1001)
    monkeypatch.setattr(text, "_SNIFFED_CHARACTERS", 1001)


@pytest.mark.parametrize(
    ("header", "row", "footer"),
    [
        ("time,ecg\n", "{s:.3f},{value}", "Total,9\n"),
        ("time;ecg;note\n", "{day};{value};", ""),
        ("", "{day} -> {value}", ""),
    ],
)
def test_text_in_parts_is_the_same_as_whole(tmp_path, request, header, row, footer):
    times = np.arange(10_000) / 250 + 2 * (np.arange(10_000) // 1499)
    days = [f"{t // 3600:02.0f}:{t // 60 % 60:02.0f}:{t % 60:06.3f}" for t in (times + 86_380) % 86_400]
    rows = [row.format(s=s, day=day, value=v) for s, day, v in zip(times, days, ecg(seconds=40), strict=True)]
    (file := tmp_path / "ecg.txt").write_text(header + "\n".join([*rows, footer]))
    whole = read(file)
    request.getfixturevalue("small_blocks")
    assert len(list(stream(file).blocks())) > 5
    assert (read(file).rate, gaps(whole)) == (250, list(range(1499, 10_000, 1499)))
    np.testing.assert_array_equal(read(file).samples, whole.samples)


@pytest.mark.usefixtures("small_blocks")
def test_a_bad_row_far_down_is_met_only_when_it_is_read(tmp_path):
    recording = stream(saved(tmp_path, "ecg\n", [*ecg(), "oops", *ecg()]), 250)
    assert next(recording.blocks())[:9].tolist() == ecg()[:9].tolist()
    with pytest.raises(RecordingError, match=r"ecg\.csv: line 5002 has 'oops'"):
        recording.load()


@pytest.mark.usefixtures("small_blocks")
def test_a_lead_that_is_off_at_first_is_kept(tmp_path):
    file = saved(tmp_path, "a,ecg\n", ecg(), [""] * 3000 + ecg()[3000:].tolist())
    assert [(lead.lead, len(gaps(lead))) for lead in read_leads(file, 250)] == [("a", 0), ("ecg", 3000)]


@pytest.mark.usefixtures("small_blocks")
def test_an_edf_pause_between_two_blocks_is_seen(tmp_path):
    signal = edfio.EdfSignal(ecg(), 250, label="ECG")
    whole = edfio.Edf([signal], annotations=[]).to_bytes().replace(b"EDF+C", b"EDF+D")
    (file := tmp_path / "ecg.edf").write_bytes(whole)
    np.testing.assert_allclose(read(file).samples, ecg(), atol=0.05)
    for second in 19, 18:  # the last block begins at 18 s
        whole = whole.replace(b"+%d\x14" % second, b"+%d\x14" % (second + 9))
    file.write_bytes(whole)
    with pytest.raises(RecordingError, match="paused"):
        read(file)


@pytest.mark.parametrize("name", ["A1", "ecg.edf", "ecg.bdf", "ecg.csv"])
def test_a_long_recording_is_never_in_memory(tmp_path, monkeypatch, name):
    for module, size in (physionet, "BLOCK_SAMPLES"), (edf, "BLOCK_SAMPLES"), (text, "PART_LINES"):
        monkeypatch.setattr(module, size, 10_001)
    samples, file = np.tile(ecg(), 100), tmp_path / name
    if name == "A1":
        published(tmp_path, "A1 1 250 0")
        file.with_suffix(".mat").write_bytes(bytes(24) + samples.astype("<i2").tobytes())
    elif name == "ecg.csv":
        file.write_text("\n".join(map(str, samples.tolist())))
    else:
        kind, signal = (edfio.Edf, edfio.EdfSignal) if name == "ecg.edf" else (edfio.Bdf, edfio.BdfSignal)
        kind([signal(samples, 250)]).write(file)
    np.testing.assert_allclose(read(file, 250).samples, samples, atol=0.05)
    tracemalloc.start()
    try:
        assert sum(map(len, stream(file, 250).blocks())) == len(samples)
        assert tracemalloc.get_traced_memory()[1] < samples.nbytes / 2
    finally:
        tracemalloc.stop()
