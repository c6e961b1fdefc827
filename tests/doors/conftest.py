"""These tests play people at whole doors, on a virtual site."""

import pytest

DOOR = """
sensors.{0} = {{ mqtt = "ecg/{0}", rate = 250, trust_broker = true }}
doors.{0} = {{ sensor = "{0}", allow = ["everyone"]{1} }}
"""


@pytest.fixture
def site_with(virtual_site, tmp_path):
    """Makes a site with the doors "a", which has these further settings, and "b". Alice and Bob are enrolled."""

    def made(settings="", top=""):
        doors = DOOR.format("a", settings and f", {settings}") + DOOR.format("b", "")
        (file := tmp_path / "heartlatch.toml").write_text(
            f'state = "state"\ntimezone = "Europe/Berlin"\nmqtt.port = 1\n{top}\n{doors}'
        )
        site = virtual_site(file, at="2027-03-01 09:00")  # a Monday
        site.enroll("alice", synthetic=0, badge="1001", groups=["staff"])
        site.enroll("bob", synthetic=1, badge="1002")
        return site

    return made
