"""Which parts of a running daemon work."""

from heartlatch import __version__
from heartlatch.access.events import Alarm, Payload
from heartlatch.daemon.wiring import Wiring


def checks(wiring: Wiring) -> dict[str, bool]:
    """Whether each part works."""
    return {
        "store": wiring.rules.now().current and wiring.rules.has_key,
        "audit": not any(Alarm.AUDIT_FAILED in door.door.latch.alarms for door in wiring.doors.values()),
        "clock": wiring.clock.now().trusted,
        "broker": not wiring.config.mqtt or (wiring.publisher.fresh and not wiring.publisher.refused),
        "site": not wiring.uplink or (wiring.uplink.connected and not wiring.uplink.unserved),
        "sensors": all(sensor.connected for sensor in wiring.sensors.values() if sensor.settings.serial),
    }


def health(wiring: Wiring) -> Payload:
    """The checks and what they add up to. It is "failing" when decisions cannot be made and recorded."""
    parts = checks(wiring)
    sound, well = parts["store"] and parts["audit"], all(parts.values()) and not wiring.rules.now().alarms
    return {"status": "ok" if well else "degraded" if sound else "failing", "version": __version__} | parts


def health_with_alarms(wiring: Wiring) -> Payload:
    """The same for someone who is logged in, with what to do about each of the host's alarms."""
    return health(wiring) | {"alarms": wiring.rules.now().alarms}
