"""The codes of events and alarms in a receptionist's words."""

import re

from heartlatch.access.events import Alarm

_ALARMS: dict[str, str] = {
    Alarm.FORCED: "Forced open",
    Alarm.HELD_OPEN: "Open too long",
    Alarm.EMERGENCY: "Emergency release",
    Alarm.LOST_BADGE: "Lost badge tried",
    Alarm.LOCKED_OUT: "Locked out",
    Alarm.LOCKDOWN: "Lockdown",
    Alarm.AUDIT_FAILED: "Audit trail not saving",
    Alarm.NOT_OPENED: "Door did not unlock",
    Alarm.ROLLED_BACK: "Older data put back",
    Alarm.STORE_REPLACED: "Data file replaced",
    Alarm.KEY_MISSING: "Encryption key missing",
    Alarm.SITE_ROLLED_BACK: "Older site data put back",
    Alarm.RULES_TOO_OLD: "Rules out of date",
    Alarm.DOORS_UNSERVED: "Doors left without a host",
    Alarm.BROKER_REFUSES: "Message broker refuses messages",
}
_PARTS = {
    "mqtt": "network lock",
    "gpio": "lock relay",
    "lcus": "USB lock relay",
    "osdp": "access panel",
    "webhook": "web lock",
    "wireless": "wireless device",
    "reader": "badge reader",
    "broker": "message broker",
}


def alarm_label(code: str) -> str:
    """An alarm in a few words. One such as "gpio2_failed" names a part of a door, and which of its kind it is."""
    if code in _ALARMS:
        return _ALARMS[code]
    return _capital(
        f"{part_label(code.removesuffix('_failed'))} failed" if code.endswith("_failed") else code
    )


def part_label(name: str) -> str:
    """One of a door's outputs or other parts, such as "lock relay 2" for "gpio2"."""
    return re.sub(r"^([a-z]+)(\d*)$", lambda part: f"{_PARTS.get(part[1], part[1])} {part[2]}".strip(), name)


def _capital(text: str) -> str:
    return (text[:1].upper() + text[1:]).replace("_", " ")
