"""One real ECG, saved by each program that people use."""

import edfio
import numpy as np
import pytest
import wfdb

from heartlatch.drivers.recordings import Recording, physionet, read, read_leads, write_wfdb
from heartlatch.errors import RecordingError

APPLE = 'Name,Jo\nDate of Birth,"Jan 1, 1990"\nSoftware Version,2\nDevice,"Watch6,2"\n{}\n\n\nLead,Lead I\nUnit,µV\n\n'
PHYSIONET = "'Elapsed time','V5','I'\n'hh:mm:ss.mmm','mV','mV'\n"
POLAR = "Phone timestamp;sensor timestamp [ns];timestamp [ms];ecg [uV]\n"


@pytest.fixture(scope="module")
def counts(data):
    return (read(data / "mitdb/100").samples[:3000] * 1000).round()


def clock(seconds):
    """A time of day that passes midnight."""
    minutes, seconds = divmod((86395 + seconds) % 86400, 60)
    return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"


def saved(tmp_path, text):
    (file := tmp_path / "ecg.txt").write_text(text)
    return file


@pytest.mark.parametrize(
    ("header", "row", "footer", "rate"),
    [
        (APPLE.format("Sample Rate,513.625 hertz"), lambda n, v: f"{v:.3f}", "", 513.625),
        (APPLE.format('Messrate,"512,414 Hertz"'), lambda n, v: f"{v:.0f},0", "", 512.414),
        (APPLE.format("Fréquence,512\xa0hertz"), lambda n, v: f'"{v:.0f},0"'.replace("-", "\u2212"), "", 512),
        (POLAR, lambda n, v: f"2024-05-01T{clock(n // 73 * 0.56)};{6e17 + n / 130e-9:.0f};{n / 0.13};{v}", "", 130),
        ("14:02:03.120 -> rst:0x1\n", lambda n, v: f"{clock(n // 8 * 0.032)} -> {v:.0f}", "14:0", 250),
        ("", lambda n, v: f"{clock(n / 200)} -> raw:1,ECG:{v}" + "\n00:00:00.000 -> BPM:72" * (n == 9), "", 200),
        ("ready\n", lambda n, v: f"ecg:{v}", "", 111),
        ("timestamp,ecg\n", lambda n, v: f"2024-05-01 {clock(n / 250)},{v:.0f}", "Total,9\n", 250),
        (PHYSIONET, lambda n, v: f"'0:{n / 360:06.3f}',{n % 3},{v}", "", 360),
        ("micros,note,value\n", lambda n, v: f"{2000 * n},rest,{v}", "\nEnd of recording\n", 500),
        (",0\n", lambda n, v: f"{n},{v}", "", 111),
        ("# fs = 1 kHz\n# seq ecg\n", lambda n, v: f"{n % 256} {v}", "# done\n", 1000),
        ("Sampling rate: 1,000 Hz\n", lambda n, v: f'"{v + 0.0:,.1f}"', "", 1000),
        ("marker;ecg\n", lambda n, v: f"{n // 1000};{v}", "", 111),
    ],
    ids=range(14),
)  # fmt: skip
def test_exports_read_as_the_same_samples(tmp_path, counts, *, header, row, footer, rate):
    text = header + "".join(f"{row(n, value)}\n" for n, value in enumerate(counts)) + footer
    recording = read(saved(tmp_path, text), 111)
    assert recording.samples.tolist() == counts.tolist()
    assert recording.rate == pytest.approx(rate, rel=1e-4)


def test_a_hole_in_time_is_a_gap_and_does_not_slow_the_rate(tmp_path, counts):
    times = np.arange(3000) / 130 + 0.56 * (np.arange(3000) >= 1000) - 9 * (np.arange(3000) >= 2000)
    recording = read(saved(tmp_path, "".join(f"{t},{v}\n" for t, v in zip(times, counts, strict=True))))
    assert (recording.rate, np.flatnonzero(np.isnan(recording.samples)).tolist()) == (130, [1000, 2000])


def test_lead_off_lines_do_not_speed_up_a_serial_log(tmp_path, counts):
    lines = [f"{clock(n / 320)} -> !" for n in range(640)]
    lines += [f"{clock(2 + n / 192)} -> {value:.0f}" for n, value in enumerate(counts)]
    recording = read(saved(tmp_path, "\n".join(lines)))
    assert (round(recording.rate), np.isnan(recording.samples).sum()) == (192, 640)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Sample rate: 256\nt,ecg\n" + "".join(f"{n / 250},{n % 3}\n" for n in range(99)),
            "states 256 Hz, but",
        ),
        ("time (ms),ecg\n" + "".join(f"{20 * n},{n % 3}\n" for n in range(99)), "its rate is 50 Hz"),
        ("Low-pass: 150 Hz\n1\n3\n2\n", "--rate"),
        ('ecg\n987\n"1,023"\n996\n', "line 3 .* thousands"),
        ("time,ecg\n0.1,\n0.2,\n0.3,\n", "none is an ECG"),
        ("1,2," * 999, "along a row"),
        ("12:00:00.000 -> \ufffd\ufffd\n" * 9, "baud"),
        ("# OpenSignals Text File Format\n# {\n1\t2\n", "OpenSignals header"),
    ],
    ids=range(8),
)
def test_what_is_in_doubt_is_refused(tmp_path, text, message):
    with pytest.raises(RecordingError, match=message):
        read(saved(tmp_path, text))


def test_opensignals_and_its_lost_frames(tmp_path, data):
    lines = (data / "captures/opensignals.txt").read_text().splitlines()
    recording = read(data / "captures/opensignals.txt", channel="A2")
    assert (recording.lead, recording.rate) == ("ECG (A2)", 1000)
    assert recording.samples.tolist() == [float(line.split()[5]) for line in lines[3:]]
    cut = read(saved(tmp_path, "\n".join(lines[:103] + lines[108:])))
    assert np.flatnonzero(np.isnan(cut.samples)).tolist() == [100]


@pytest.mark.parametrize(("kind", "signal"), [(edfio.Edf, edfio.EdfSignal), (edfio.Bdf, edfio.BdfSignal)])
def test_edf_and_bdf(tmp_path, counts, kind, signal):
    channels = [("SpO2", counts[:10], 1), ("EEG Fpz", -counts, 300), ("EKG", counts, 300)]
    file = tmp_path / f"night.{kind.__name__.upper()}"
    kind([signal(values, rate, label=name) for name, values, rate in channels]).write(file)
    assert read(file).rate == 300
    assert np.allclose(read(file).samples, counts, atol=0.05)
    assert [lead.lead for lead in read_leads(file)] == ["EEG Fpz", "EKG"]
    for damaged in (file.read_bytes()[:-99], b"", b"0" * 999):
        file.write_bytes(damaged)
        with pytest.raises(RecordingError, match="truncated, damaged"):
            read(file)


@pytest.mark.parametrize("storage", ["16", "24", "32", "80", "212", "516"])
def test_wfdb_in_any_format_and_in_segments(tmp_path, monkeypatch, storage):
    monkeypatch.setattr(physionet, "BLOCK_SAMPLES", 111)
    values = np.arange(-100.0, 100.0)[:, None]
    values[5] = np.nan
    for name in "ab":
        wfdb.write_signals(
            tmp_path / name, values, fs=250, kind="physical", formats=storage, channel_names=["II"], units=["mV"],
            adc_gain=[1.0], baseline=[0],
        )  # fmt: skip
    (tmp_path / "all.hea").write_text("all/4 1 250 450\nlayout 0\na 200\n~ 50\nb 200\n")
    (tmp_path / "layout.hea").write_text("layout 1 250 0\n~ 0 1/mV 16 0 0 0 0 II\n")
    expected = np.concatenate([values[:, 0], np.full(50, np.nan), values[:, 0]])
    assert np.array_equal(read(tmp_path / "all").samples, expected, equal_nan=True)


def test_written_leads_come_back_exactly_and_privately(tmp_path, data):
    leads = read_leads(next((data / "ptbxl").rglob("*.hea")))
    record = write_wfdb(tmp_path / "copy.hea", leads)
    for lead, copy in zip(leads, read_leads(record), strict=True):
        assert (lead.lead, lead.unit, lead.rate) == (copy.lead, copy.unit, copy.rate)
        assert np.array_equal(lead.samples, copy.samples)
    assert {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {
        "copy.hea": 0o600,
        "copy.dat": 0o600,
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [("taken", "already exists"), ("my ecg", "letters, digits"), ("no/folder", "Cannot write")],
)
def test_a_record_is_only_ever_new(tmp_path, name, message):
    (tmp_path / "taken.dat").write_text("mine")
    with pytest.raises(RecordingError, match=message):
        write_wfdb(tmp_path / name, [Recording(np.ones(9), 250)])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
