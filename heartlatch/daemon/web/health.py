"""Which parts of a running daemon work."""

from heartlatch import __version__
from heartlatch.access.events import Payload
from heartlatch.daemon.wiring import Wiring


def checks(wiring: Wiring) -> dict[str, bool]:
    """Whether each part works."""
    host = wiring.host
    return {
        "store": host.current and host.has_key,
        "audit": not any("audit_failed" in door.lock.latch.alarms for door in wiring.doors.values()),
        "clock": host.clock.now().trusted,
        "broker": host.publisher.fresh or not wiring.config.mqtt,
        "site": not host.uplink or (host.uplink.connected and not host.uplink.unserved),
        "sensors": all(sensor.connected for sensor in wiring.sensors.values() if sensor.settings.serial),
    }


def health(wiring: Wiring) -> Payload:
    """The checks and what they add up to. It is "failing" when decisions cannot be made and recorded."""
    parts = checks(wiring)
    sound, well = parts["store"] and parts["audit"], all(parts.values()) and not wiring.host.alarms
    return {"status": "ok" if well else "degraded" if sound else "failing", "version": __version__} | parts
