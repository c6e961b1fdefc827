"""A sensor without hardware: replay recordings or synthetic people on a pty or over MQTT."""

from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.drivers.recordings import Recording, read
from heartlatch.simulator.badges import SimulatedReader, badge_reader
from heartlatch.simulator.faults import Faults
from heartlatch.simulator.sensors import SimulatedSensor, configured_sensor, mqtt_sensor, pty_sensor
from heartlatch.simulator.synthetic import SyntheticPerson

__all__ = [
    "BrokerSettings",
    "Faults",
    "Recording",
    "SimulatedReader",
    "SimulatedSensor",
    "SyntheticPerson",
    "badge_reader",
    "configured_sensor",
    "mqtt_sensor",
    "pty_sensor",
    "read",
]
