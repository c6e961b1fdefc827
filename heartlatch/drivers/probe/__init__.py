"""Listening to a sensor without a daemon, and finding out what it speaks."""

from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.drivers.probe.capture import Capture, Until, best
from heartlatch.drivers.probe.ports import capture_port, probe_port
from heartlatch.drivers.probe.topics import capture_topic, probe_topic
from heartlatch.drivers.sensors import SensorSettings

__all__ = ["Capture", "Until", "best", "capture_sensor", "probe_port", "probe_topic"]


async def capture_sensor(settings: SensorSettings, broker: BrokerSettings, until: Until) -> Capture:
    """Take in a sensor whose settings are known."""
    capture = Capture(settings)
    await (capture_topic(capture, broker, until) if settings.mqtt else capture_port(capture, until))
    return capture
