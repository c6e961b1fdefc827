"""Events and alarms in a receptionist's words, which the console and its exports share."""

import json
import re
from collections.abc import Collection, Iterator
from datetime import datetime, tzinfo
from typing import Literal, TypedDict

from heartlatch.access.changes import described, in_plain_words
from heartlatch.access.events import AdminAct, Alarm, EventType, Payload, Reason, documented
from heartlatch.access.latch import failed_event
from heartlatch.actors import Role

type Tone = Literal["good", "bad", "warn", "plain"]

ALL_DOORS = "All doors"
KINDS: dict[str, tuple[str, Tone]] = {
    EventType.GRANT: ("Granted", "good"),
    EventType.DENY: ("Denied", "bad"),
    EventType.UNLOCK: ("Unlocked", "good"),
    EventType.EXIT: ("Exit", "plain"),
    EventType.HOLD: ("Held open", "good"),
    EventType.HOLD_ENDED: ("Hold ended", "plain"),
    EventType.ALARM: ("Alarm", "warn"),
    EventType.ALARM_CLEARED: ("Alarm cleared", "plain"),
    EventType.OUTPUT: ("Access panel", "plain"),
    EventType.ADMIN: ("Admin", "plain"),
}
_REASONS: dict[str, str] = {
    Reason.MATCH: "Heartbeat recognised",
    Reason.PIN: "Badge and PIN",
    Reason.BUTTON: "Exit button",
    Reason.OPERATOR: "By an operator",
    Reason.NO_MATCH: "No match",
    Reason.POOR_SIGNAL: "Poor signal",
    Reason.REPLAY: "Replayed signal",
    Reason.NOT_ENROLLED: "Not enrolled",
    Reason.NO_BADGE: "No badge",
    Reason.UNKNOWN_BADGE: "Unknown badge",
    Reason.LOST_BADGE: "Lost badge",
    Reason.WRONG_PIN: "Wrong PIN",
    Reason.TIMEOUT: "Timed out",
    Reason.INTERRUPTED: "Interrupted by another badge",
    Reason.SUSPENDED: "Suspended",
    Reason.NOT_ALLOWED: "Not allowed here",
    Reason.CLOCK: "Clock in doubt",
    Reason.NOT_YET_VALID: "Not yet valid",
    Reason.EXPIRED: "Expired",
    Reason.SCHEDULE: "Outside their hours",
    Reason.LOCKED_OUT: "Locked out",
    Reason.LOCKDOWN: "Lockdown",
    Reason.ENROLLING: "Sensor in use",
    Reason.STOPPING: "System stopping",
    Reason.OVERLOAD: "System too busy",
    Reason.STORE_ERROR: "Data could not be read",
    Reason.AUDIT_FAILED: "Audit trail not saving",
    Reason.ERROR: "System fault",
    "credential_sent": "Badge passed on",
}
_HOLD_REASONS: dict[str, str] = _REASONS | {Reason.SCHEDULE: "Opening hours", Reason.EXPIRED: "Time was up"}
# An act that goes on record before it is done is worded as begun, and not as finished.
_ACTS: dict[AdminAct, str] = {
    "create": "Records started",
    "add": "Person added",
    "enrol": "Heartbeat enrolled",
    "adapt": "Enrolment updated by a door",
    "change": "Person changed",
    "drop": "Enrolment removed",
    "erase": "Person erased",
    "import": "List imported",
    "clear_lockout": "Lockout cleared",
    "read_badge": "Badge reading started",
    "trial": "Trial touch started",
    "record": "Sensor recording started",
    "export_person": "Personal data exported",
    "export_audit": "Audit exported",
    "export_access": "Access list exported",
    "rules": "Rules changed",
    "hold": "Hold requested",
    "release": "Hold ended early",
    "acknowledge": "Alarm acknowledged",
    "lockdown": "Lockdown started",
    "lockdown_ended": "Lockdown ended",
    "trust_clock": "Clock confirmed",
    "reload": "Settings reloaded",
    "calibrate": "Recognition calibrated",
    "prune": "Old records removed",
    "backup": "Backup started",
    "restore": "Backup restored",
    "readmit": "Person brought back",
    "rotate_key": "Encryption key changed",
    "login": "Logged in",
    "login_failed": "Login failed",
    "logout": "Logged out",
    "set_account": "Account saved",
    "remove_account": "Account removed",
    "join": "Host joined the site",
    "leave": "Host left the site",
    "recover": "Site recovered",
    "forget_host": "Host removed from the site",
    "publish_rules": "Site calendar changed",
}
_NOTES = {  # what the fixed details of admin acts mean
    "forced": "Added although it is unlike their earlier heartbeat",
    "replacing all": "Replaces their earlier enrolments",
    "forced, replacing all": "Replaces their earlier enrolments, although it is unlike them",
    "adapted": "What the doors had learned",
    "restored": "From a backup",
    "the whole store": "All data",
    Alarm.LOST_BADGE: "A lost badge had been tried",
}
_NOTE_LEADS = {  # the word before the detail of these acts
    "login": "From",
    **dict.fromkeys(("set_account", "remove_account"), "Account:"),
    **dict.fromkeys(("join", "recover", "forget_host"), "Host:"),
}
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
_TOO_LATE = "The unlock came too late, or met a lockdown"
_DOOR = re.compile(r"(?:(\w+) at )?door ([\w-]+)")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")


@documented
class Words(TypedDict):
    """An event as an operator reads it. Text that does not apply is empty. The wording may change."""

    time: str
    """The site's local time, like 2027-03-01 17:30:00."""
    zone: str
    """Its offset, like UTC+01:00."""
    event: str
    reason: str
    door: str
    """Also for an admin act about a door, or about all doors."""
    person: str
    operator: str
    details: str
    tone: Tone


def in_words(event: Payload, zone: tzinfo | None, failures: Collection[str] = ()) -> Words:
    """Word an event. `failures` are the alarms that its unlock has led to."""
    time, (label, tone) = datetime.fromisoformat(event["time"]).astimezone(zone), KINDS[event["event_type"]]
    door, details = event["door"], [failed_event(event.get("detail", ""))[1]]
    if event["event_type"] == EventType.ADMIN:
        door, note = _door_and_note(event)
        changes = event.get("changes", {})
        if event["reason"] == "forget_host":  # which takes away every rule of each of its doors
            gone = sorted({key.split(".")[1] for key in changes if key.startswith("doors.")})
            changes = {"doors": {"old": gone, "new": None}} if gone else {}
        details = [note and _note(event["reason"], note), *in_plain_words(changes)]
    elif event["reason"] == Alarm.NOT_OPENED and event["event_type"] == EventType.ALARM:
        details = [_TOO_LATE]
    elif failures:
        (label, details), tone = _failure(event["event_type"], failures), "warn"
    if event["seconds"]:
        details.append(f"Decided within {event['seconds']} s")
    return Words(
        time=f"{time:%Y-%m-%d %H:%M:%S}",
        zone=f"UTC{time:%:z}",
        event=label,
        reason=_reason(event["event_type"], event["reason"]),
        door=door or "",
        person=event["person"] or (f"{event['claim']}'s badge" if event.get("claim") else ""),
        operator=_operator(event.get("actor", "")),
        details=_local_times(" ".join(f"{text.removesuffix('.')}." for text in details if text), zone),
        tone=tone,
    )


def alarm_label(code: str) -> str:
    """An alarm in a few words. One such as "gpio2_failed" names a part of a door, and which of its kind it is."""
    if code not in _ALARMS and (part := re.fullmatch(r"([a-z]+)(\d*)_failed", code)):
        return _capital(" ".join(filter(None, [_PARTS.get(part[1], part[1]), part[2], "failed"])))
    return _ALARMS.get(code, _spelled(code))


def _reason(kind: str, code: AdminAct) -> str:
    match kind:
        case EventType.ALARM | EventType.ALARM_CLEARED:
            return alarm_label(code)
        case EventType.ADMIN:
            return _ACTS.get(code, _spelled(code))
        case _:
            held = kind in {EventType.HOLD, EventType.HOLD_ENDED}
            return (_HOLD_REASONS if held else _REASONS).get(code, _spelled(code))


def _failure(kind: str, alarms: Collection[str]) -> tuple[str, list[str]]:
    """An output that has failed may have moved the lock all the same, or the door may have another output."""
    if Alarm.NOT_OPENED in alarms:
        outcome, details = "door stayed locked", [_TOO_LATE]
    else:
        outcome, details = (
            "lock failed",
            [*map(alarm_label, sorted({*alarms})), "The door may not have opened"],
        )
    asked = {"grant": "Granted", "exit": "Exit requested", "hold": "Hold requested"}.get(
        kind, "Unlock requested"
    )
    return f"{asked}, but {outcome}", details


def _door_and_note(act: Payload) -> tuple[str | None, str]:
    """The door that an admin act's detail names, and what else it says apart from the changes."""
    note = act.get("detail", "")
    if changes := act.get("changes"):
        note = note.removesuffix(described(changes)).removesuffix(": ")
    if act["reason"] in {"lockdown", "lockdown_ended"}:
        return ALL_DOORS if note == "*" else note, ""
    found = _DOOR.fullmatch(note)
    return (found[2], found[1] or "") if found else (None, note)


def _note(act: str, note: str) -> str:
    if act == "export_audit":
        return ", ".join(_filters(json.loads(note)))
    if act == "change" and "=" in note:  # 0.1.0 kept a change only as text
        return re.sub(r"(\w+)=", lambda field: f"{_spelled(field[1])}: ", note)
    if act == "drop":  # an enrolment's id says nothing to a reader
        return _NOTES.get(note, "")
    return f"{_NOTE_LEADS[act]} {note}" if act in _NOTE_LEADS else _NOTES.get(note, _capital(note))


def _filters(query: Payload) -> Iterator[str]:
    """What an export has covered."""
    kinds = [kind.strip() for kind in query.get("event_type", "").split(",")]
    yield " or ".join(KINDS[kind][0] for kind in kinds if kind in KINDS) or "Every kind of event"
    for key, word in {"door": "at", "actor": "by", "since": "from", "until": "to"}.items():
        if query.get(key):
            yield f"{word} {query[key]}"


def _operator(actor: str) -> str:
    """Put the name first: "guard maria" is "maria (guard)", and "root for maria" is "maria (as root)"."""
    match actor.split(" "):
        case [account, "for", name]:
            return f"{name} (as {account})"
        case [Role.OPERATOR, name]:
            return name
        case [role, name] if role in Role:
            return f"{name} ({'HR' if role == Role.HR else role})"
        case _:
            return "the system" if actor == "signal" else actor


def _local_times(text: str, zone: tzinfo | None) -> str:
    return _TIMESTAMP.sub(
        lambda time: f"{datetime.fromisoformat(time[0]).astimezone(zone):%Y-%m-%d %H:%M}", text
    )


def _spelled(code: str) -> str:
    """A code that has no words here, such as one from a later version on another host."""
    return _capital(code.replace("_", " "))


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
