"""WFDB headers as they are published: which one a file belongs to, and a copy that wfdb will accept."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

from heartlatch.errors import RecordingError

_MAX_BYTES = 2**22  # of a header, which may list many thousands of segments
_SNIFFED_BYTES = 4096
# How many samples each uncompressed format stores in twelve bytes.
_PACKED = {8: 12, 80: 12, 16: 6, 61: 6, 160: 6, 24: 4, 32: 3, 212: 8, 310: 9, 311: 9}
_STORAGE = re.compile(r"(\d+)(?:x(\d+))?(?::\d+)?(?:\+(\d+))?")  # format, samples a frame, skew, byte offset


def header_of(file: Path) -> Path | None:
    """The header of the record that this path names, by its name or by any of its files. None if it is no record."""
    if (own := Path(f"{file}.hea")).is_file():
        return own
    if not file.name:
        return None
    namesake = file.with_suffix(".hea")
    if namesake.is_file() and (file.suffix in {".hea", ".dat"} or is_binary(file)):
        return namesake
    if not is_binary(file):
        return None
    listing = [one for one in sorted(file.parent.glob("*.hea")) if one.is_file() and _lists(one, file.name)]
    if len(listing) > 1:
        raise RecordingError(
            f"it is part of both {listing[0].name} and {listing[1].name}. Name one of those."
        )
    return listing[0] if listing else None


def segments_of(header: Path) -> list[Path]:
    """The headers of a record's segments, if it has any and can be read."""
    with suppress(RecordingError, OSError):
        (name, *_), *entries = _lines(header) or [[""]]
        return [header.parent / f"{entry[0]}.hea" for entry in entries if "/" in name]
    return []


@contextmanager
def conforming(header: Path) -> Iterator[str]:
    """A path at which wfdb can read the record.

    Published headers may have a name such as `A0001.mat`, a date in any form, and a length of 0 or none. Such a
    header is rewritten in a temporary folder, with links to the record's other files.
    """
    (name, *fields), *entries = _lines(header) or [[""]]
    stem, slash, segments = name.partition("/")
    lacks_length = bool(entries) and not slash and fields[2:3] in ([], ["0"]) and len(fields) > 1
    if not entries or stem.startswith("{") or not (lacks_length or re.search(r"[^-\w]", stem) or fields[5:]):
        yield str(header.absolute())  # so that it is never taken for a URL
        return
    if lacks_length:
        fields[2:3] = [str(_frames(header.parent, entries))]
    with TemporaryDirectory() as folder:
        listed = {entry[0] for entry in entries}
        for segment in listed - {"~"} if slash else ():
            listed |= {
                f"{segment}.hea",
                *(entry[0] for entry in _lines(header.parent / f"{segment}.hea")[1:]),
            }
        for one in listed:
            if Path(one).name == one and (target := header.parent / one).is_file():
                Path(folder, one).symlink_to(target.absolute())
        lines = [[f"rewritten{slash}{segments}", *fields[:3]], *entries]
        with (copy := Path(folder, "rewritten.hea")).open("x", encoding="utf-8") as stream:
            stream.writelines(" ".join(line) + "\n" for line in lines)
        try:
            yield str(copy)
        except FileNotFoundError as error:
            error.filename = header.parent / Path(error.filename or "").name
            raise


def is_binary(file: Path) -> bool:
    """Whether a file holds bytes that text never does, as signals and annotations do."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        start = stream.read(_SNIFFED_BYTES)
    return bool(re.search(r"[\x00-\x08]|\ufffd.{0,3}\ufffd.{0,3}\ufffd", start.decode(errors="replace")))


def _lines(header: Path) -> list[list[str]]:
    """The fields of each line that is no comment."""
    with header.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = map(str.split, stream.readlines(_MAX_BYTES))
    return [fields for fields in lines if fields and not fields[0].startswith("#")]


def _lists(header: Path, name: str) -> bool:
    return any(entry[0] == name for entry in _lines(header)[1:])


def _frames(folder: Path, signals: list[list[str]]) -> int:
    """The length of a record, from the size of its first signal file."""
    first = signals[0][0]
    stored = [_STORAGE.fullmatch("".join(signal[1:2])) for signal in signals if signal[0] == first]
    known = [found for found in stored if found and int(found[1]) in _PACKED]
    if len(known) < len(stored):
        raise RecordingError(
            "its header gives no length. Put the number of samples after the rate, in its first line."
        )
    frame_bytes = sum(Fraction(12 * int(found[2] or 1), _PACKED[int(found[1])]) for found in known)
    return ((folder / first).stat().st_size - int(known[0][3] or 0)) // frame_bytes
