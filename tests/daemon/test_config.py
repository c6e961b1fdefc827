import pytest

from heartlatch.daemon.config import Config
from heartlatch.errors import ConfigError

SENSOR = 'state = "s"\nsensors.a = { serial = "port", rate = 250.5 }\n'
DOOR = 'doors.d = { sensor = "a", mode = "identify", allow = ["everyone"] }\n'


def load(tmp_path, text):
    (file := tmp_path / "c.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Config.load(file)


def test_paths_start_from_the_file(tmp_path):
    config = load(tmp_path, SENSOR + DOOR)
    assert (config.state, config.sensors["a"].serial) == (tmp_path / "s", tmp_path / "port")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state = ", "not valid TOML"),
        (b"\xff\xfe", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 5_000_000, "larger than 4 MiB"),
        ("", "state: this key is required"),
        (SENSOR.replace("serial", "seriel"), "sensors.a: unknown key 'seriel'; did you mean 'serial'"),
        (SENSOR.replace("sensors", "Sensor"), "unknown key 'Sensor'; did you mean 'sensors'"),
        (SENSOR.replace("250.5", "50"), "sensors.a.rate: .* 100"),
        (SENSOR.replace("250.5", "nan"), "sensors.a.rate"),
        (SENSOR.replace("serial", "mqtt"), "trust_broker"),
        (SENSOR.replace('serial = "port"', 'mqtt = "ecg/#", trust_broker = true'), "no \\+ or #"),
        (SENSOR.replace('serial = "port"', 'mqtt = "ecg", trust_broker = true'), "needs an \\[mqtt\\]"),
        (SENSOR.replace(".a ", '."a/b" '), "an id goes into topics"),
        (SENSOR + 'sensors.b = { serial = "./port", rate = 250 }', "port .* is used twice"),
        (SENSOR + DOOR.replace('"a"', '"b"'), "no 'b' in \\[sensors\\], which has a"),
        (SENSOR + DOOR.replace(', allow = ["everyone"]', ""), "doors.d.allow: this key is required"),
        (SENSOR + DOOR.replace('"everyone"', '{ who = "x", schedule = "y" }'), "no 'y' in \\[schedules\\]"),
        (SENSOR + DOOR.replace("identify", "verify"), "no badge can reach it"),
        (SENSOR + DOOR + DOOR.replace(".d ", ".e "), "sensor a is used twice"),
        (
            SENSOR + DOOR.replace("]", '], outputs = [{ type = "lcus", serial = "port" }]'),
            "port .* is used twice",
        ),
        (
            SENSOR + DOOR.replace("]", '], outputs = [{ type = "gpio", line = "A" }]'),
            "active_low: this key is",
        ),
        (
            SENSOR + DOOR.replace("]", '], outputs = [{ type = "osdp", serial = "b", key_file = "c.toml" }]'),
            "hexadec",
        ),
        (SENSOR + DOOR.replace("]", '], exit_button = { type = "mqtt", topic = "x" }'), "trust_broker"),
        (SENSOR + 'timezone = "Mars/Olympus"', "timezone"),
        (SENSOR + 'schedules.day = ["weekdays 9-5"]', "schedules.day.0: write hours like"),
        (SENSOR + 'mqtt.password = "hunter2"', "did you mean 'password_file'"),
    ],
    ids=lambda value: value[:40],
)
def test_a_broken_configuration_names_its_fault(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message) as caught:
        load(tmp_path, text)
    assert "hunter2" not in str(caught.value)
