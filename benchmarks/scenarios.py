"""How fast a virtual site is: python -m benchmarks.scenarios."""

import time
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from heartlatch.testing import VirtualSite
from rig.programs import ROOT, cli

CONFIG = ROOT / "examples/heartlatch.toml"
PEOPLE = 10


def time_to_ready(first_seed: int) -> float:
    """The seconds that it takes to make a site and enrol ten synthetic people."""
    began = time.perf_counter()
    with VirtualSite(CONFIG) as site:
        for number in range(PEOPLE):
            site.enroll(f"p{number}", synthetic=first_seed + number, badge=number + 1, groups=["security"])
        return time.perf_counter() - began


def time_of_a_week(touches: int, file: Path) -> float:
    """The seconds that `heartlatch test` takes for a week at a badge door, with its replay guard and learning."""
    text = f'config = "{CONFIG}"\n' + "".join(
        f'people.p{n} = {{ synthetic = {n}, badge = {n + 1}, groups = ["security"] }}\n'
        for n in range(PEOPLE)
    )
    for touch in range(touches):
        at, person = datetime.fromisoformat("2027-03-01") + timedelta(weeks=touch / touches), touch % PEOPLE
        text += (
            f'[[steps]]\nat = {at:%Y-%m-%dT%H:%M:%S}\ndoor = "front"\nbadge = {person + 1}\ntouch = "p{person}"\n'
            f'expect = {{ event_type = "grant", person = "p{person}" }}\n'
        )
    file.write_text(text)
    began = time.perf_counter()
    print(cli("test", file, timeout=None).stdout.splitlines()[-1].rpartition(": ")[2])
    return time.perf_counter() - began


def main() -> None:
    """Print each time."""
    for title, seed in (("the first site", 0), ("the same people again", 0), ("ten other people", 100)):
        print(f"{title}: ready in {time_to_ready(seed):.2f} s")
    with TemporaryDirectory() as folder:
        for touches in (1000, 10_000):
            print(
                f"a week of {touches:,} touches: {time_of_a_week(touches, Path(folder) / 'week.toml'):.1f} s"
            )


if __name__ == "__main__":
    main()
