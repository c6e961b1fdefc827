"""A wireless door for MicroPython on an ESP32 or a Pico W. docs/wireless.md says how to wire it and set it up.

Everything is signed as docs/signed-link.md specifies, so the broker can silence this door but not open it.
"""

# MicroPython has no pathlib, no logging and no unpacking in a list.
# ruff: noqa: FBT003, INP001, PTH123, RUF005, T201

import binascii
import hashlib
import json
import os
import select
import socket
import struct
import sys
from array import array
from time import sleep_ms, ticks_add, ticks_diff, ticks_ms

import machine
import network
from machine import Pin

RATE_HZ, BATCH, RING = 250, 25, 250
CHALLENGE_LIFE_MS, REPORT_MS = 2000, 500
MOVED_MS = 100  # between the reports of a contact that chatters
STALL_MS = 300  # input that has waited for longer than this is thrown away
PRESS_SAMPLES = 12  # anything shorter is noise on the button's wire
SILENCE_MS = 6000  # with no challenge for this long, the connection may be dead
MAX_UNLOCK_S, MAX_PACKET_BYTES = 60, 2048


def tag(key: bytes, topic: bytes, body: bytes) -> bytes:
    """The first half of HMAC-SHA256, for which MicroPython has no module."""
    key = hashlib.sha256(key).digest() if len(key) > 64 else key
    key += bytes(64 - len(key))
    inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in key) + topic + b"\0" + body).digest()
    return hashlib.sha256(bytes(byte ^ 0x5C for byte in key) + inner).digest()[:16]


def field(text: bytes) -> bytes:
    """A string as MQTT writes it."""
    return struct.pack(">H", len(text)) + text


class Broker:
    """MQTT 3.1.1 at QoS 0. It never waits for the rest of a packet, and refuses one that would fill the memory."""

    def __init__(self, settings: dict, topics: list) -> None:
        address = socket.getaddrinfo(settings["broker"], settings["port"], socket.AF_INET, socket.SOCK_STREAM)
        self.socket, self.poll, self.unread = socket.socket(), select.poll(), b""
        self.address, self.settings, self.topics = address[0][-1], settings, topics

    def connect(self) -> None:
        """Log in with a clean session, and subscribe."""
        self.socket.settimeout(2)
        self.socket.connect(self.address)
        if hasattr(socket, "TCP_NODELAY"):
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.poll.register(self.socket, select.POLLIN)
        login = [self.settings[key].encode() for key in ("username", "password") if key in self.settings]
        names = [binascii.hexlify(os.urandom(8))] + login
        flags = bytes([4, (0x02, 0x82, 0xC2)[len(login)], 0, 15])  # version, flags, seconds of keep-alive
        self.write(0x10, field(b"MQTT") + flags + b"".join(map(field, names)))
        self.write(0x82, b"\0\1" + b"".join(field(topic) + b"\0" for topic in self.topics))

    def write(self, kind: int, body: bytes) -> None:
        """Send one packet of less than 16 KiB."""
        size = len(body)
        packet = bytes([kind, size] if size < 128 else [kind, size & 127 | 128, size >> 7]) + body
        if self.socket.write(packet) != len(packet):
            raise OSError("the link has stalled")

    def read(self) -> object:
        """Wait for up to 10 ms, and yield the topic, the payload and the retain flag of each message."""
        if self.poll.poll(10):
            if not (data := self.socket.recv(512)):
                raise OSError("the broker has hung up")
            self.unread += data
        while len(self.unread) >= 2 and len(self.unread) >= (start := 2 + (self.unread[1] >> 7)):
            size = self.unread[1] if start == 2 else self.unread[1] & 127 | self.unread[2] << 7
            if size > MAX_PACKET_BYTES:
                raise OSError("a packet is too large")
            if len(self.unread) < start + size:
                return
            kind, body, self.unread = (
                self.unread[0],
                self.unread[start : start + size],
                self.unread[start + size :],
            )
            if kind == 0x20 and body != b"\0\0":
                raise OSError("the broker refuses the login")
            if kind >> 1 == 0x18:
                end = 2 + int.from_bytes(body[:2], "big")
                yield body[2:end], body[end:], kind & 1


class Board:
    """The pins. A timer samples the ECG and the button, and ends an unlock, whatever the network is doing."""

    def __init__(self, pins: dict) -> None:
        self.off = int(pins["relay_active_low"])
        self.relay, self.led = Pin(pins["relay"], Pin.OUT, value=self.off), Pin(pins["led"], Pin.OUT)
        self.button = Pin(pins["exit_button"], Pin.IN, Pin.PULL_UP)
        self.contact = Pin(pins["contact"], Pin.IN, Pin.PULL_UP) if "contact" in pins else None
        self.reader = machine.UART(pins["reader_uart"], 9600) if "reader_uart" in pins else None
        self.plus_off, self.minus_off = Pin(pins["lo_plus"], Pin.IN), Pin(pins["lo_minus"], Pin.IN)
        self.ecg = machine.ADC(Pin(pins["ecg"]))
        if sys.platform == "esp32":
            self.ecg.atten(machine.ADC.ATTN_11DB)
        self.ring, self.written, self.taken = array("h", [0] * RING), 0, 0
        self.locks_at, self.keys = None, b""
        self.pressed, self.held = False, PRESS_SAMPLES  # a button that is found pressed opens nothing
        self.timer = machine.Timer(0 if sys.platform == "esp32" else -1)
        self.timer.init(freq=RATE_HZ, callback=self.tick)

    def tick(self, _timer: object) -> None:
        """This allocates nothing, so it may run as an interrupt."""
        lead_off = self.plus_off.value() or self.minus_off.value()
        self.ring[self.written] = -1 if lead_off else self.ecg.read_u16() >> 4
        self.written = (self.written + 1) % RING
        if self.button.value():
            self.held = 0
        elif self.held < PRESS_SAMPLES:
            self.held += 1
            self.pressed = self.held == PRESS_SAMPLES
        if self.locks_at is not None and ticks_diff(ticks_ms(), self.locks_at) >= 0:
            self.lock()

    def unlock(self, seconds: float) -> None:
        """Switch the relay on for at least this long."""
        until, old = ticks_add(ticks_ms(), int(min(seconds, MAX_UNLOCK_S) * 1000)), self.locks_at
        self.locks_at = until if old is None or ticks_diff(until, old) > 0 else old
        self.relay.value(1 - self.off)
        if self.locks_at is None:  # the timer has come in between
            self.lock()

    def lock(self) -> None:
        """Switch the relay off."""
        self.relay.value(self.off)
        self.locks_at = None

    def batch(self) -> list | None:
        """The next samples, once there are enough. They are None while a lead is off."""
        if (self.written - self.taken) % RING < BATCH:
            return None
        start, self.taken = self.taken, (self.taken + BATCH) % RING
        values = (self.ring[(start + index) % RING] for index in range(BATCH))
        return [value if value >= 0 else None for value in values]

    def badge(self) -> str:
        """The number that the reader has just finished sending, if any."""
        while self.reader and (key := self.reader.read(1)):
            if key in b"\r\n\3#":
                number, self.keys = self.keys, b""
                if number:
                    return number.decode()
            elif key in b"\2*":
                self.keys = b""
            elif self.keys is not None:
                self.keys = (self.keys + key)[:64] if b" " <= key <= b"~" else None
        return ""

    def forget(self) -> None:
        """Throw away all input that is waiting, and the rest of a number that has begun."""
        self.taken, self.pressed = self.written, False
        while self.badge():
            pass
        if self.keys:
            self.keys = None


class Door:
    """One connection to the daemon."""

    def __init__(self, settings: dict, board: Board) -> None:
        self.key, self.board = binascii.unhexlify(settings["key"]), board
        self.ecg, self.challenges, self.state = (
            settings[key].encode() for key in ("ecg", "challenge", "state")
        )
        self.reports, self.commands = ((settings["topic"] + end).encode() for end in ("/report", "/command"))
        self.broker = Broker(settings, [self.challenges, self.commands, self.state])
        self.challenge, self.prompt, self.open = None, b"", None
        self.challenged = self.reported = ticks_ms()
        self.counters = {self.ecg: 0, self.reports: 0}
        self.issued = []  # our own challenges, each with its tick and the last counter that was used with it

    def run(self, watchdog: object) -> None:
        """Serve the door until the connection fails."""
        self.broker.connect()
        self.board.forget()
        before = self.challenged = ticks_ms()
        while ticks_diff(now := ticks_ms(), self.challenged) < SILENCE_MS:
            watchdog.feed()
            if ticks_diff(now, before) > STALL_MS:
                self.board.forget()
                self.counters[self.ecg] += 1000  # so that the daemon joins no beats across the loss
            before = now
            self.send_input(now)
            self.show(now)
            for topic, payload, retained in self.broker.read():
                if topic == self.state:
                    self.prompt = payload
                elif topic == self.challenges and len(payload) == 16 and not retained:
                    self.challenge, self.challenged = payload, ticks_ms()
                elif topic == self.commands and not retained:
                    self.obey(payload)
        raise OSError("no challenge comes from the daemon")

    @property
    def online(self) -> bool:
        """Whether the daemon's latest challenge can still be used."""
        return bool(self.challenge) and ticks_diff(ticks_ms(), self.challenged) < CHALLENGE_LIFE_MS

    def send(self, topic: bytes, value: object) -> None:
        """Sign and publish now. Nothing is kept for later."""
        self.counters[topic] += 1
        if self.online:
            counter = struct.pack(">I", self.counters[topic] & 0xFFFFFFFF)
            body = b"HLS1" + self.challenge + counter + json.dumps(value).encode()
            self.broker.write(0x30, field(topic) + body + tag(self.key, topic, body))

    def send_input(self, now: int) -> None:
        """Send what has happened since the last turn."""
        while batch := self.board.batch():
            self.send(self.ecg, batch)
        if self.board.pressed:
            self.board.pressed = False
            self.report(exit=True)
        if badge := self.board.badge():
            self.report(badge=badge)
        moved = self.board.contact and self.board.contact.value() != self.open
        if ticks_diff(now, self.reported) >= (MOVED_MS if moved else REPORT_MS):
            self.report()

    def report(self, **news: object) -> None:
        """Send some news, together with a new challenge and the state of the contact."""
        challenge, self.reported = binascii.b2a_base64(os.urandom(12))[:16], ticks_ms()
        self.issued = self.issued[-15:] + [[challenge, self.reported, -1]]
        news["challenge"] = challenge.decode()
        if self.board.contact:
            news["open"] = self.open = bool(self.board.contact.value())
        self.send(self.reports, news)

    def obey(self, message: bytes) -> None:
        """Carry out a command if it is genuine, recent, and newer than the last one."""
        body = message[:-16]
        # Comparing hashes of the tags takes a time that says nothing about the right one.
        if tag(self.key, b"", tag(self.key, self.commands, body)) != tag(self.key, b"", message[-16:]):
            return
        challenge, counter = body[4:20], int.from_bytes(body[20:24], "big")
        for index, (issued, at, used) in enumerate(self.issued):
            if issued == challenge and counter > used and ticks_diff(ticks_ms(), at) <= CHALLENGE_LIFE_MS:
                self.issued = [[issued, at, counter]] + self.issued[index + 1 :]
                command = json.loads(body[24:])
                if command["seconds"] > 0:
                    self.board.unlock(command["seconds"])
                    self.report(opened=command["id"])
                else:
                    self.board.lock()
                return

    def show(self, now: int) -> None:
        """The LED is lit while the relay is on, blinks during an attempt, and flashes while the daemon is away."""
        attempt = b'"touch"' in self.prompt or b'"hold_still"' in self.prompt
        blinking = attempt and now % 400 < 200 if self.online else now % 2000 < 100
        self.board.led.value(self.board.locks_at is not None or blinking)


def main() -> None:
    """Keep connecting. The relay is off between connections, and a hang restarts the board."""
    with open("settings.json") as file:
        settings = json.load(file)
    board, wifi = Board(settings["pins"]), network.WLAN(network.STA_IF)
    wifi.active(True)
    wifi.config(pm=wifi.PM_NONE)  # saving power would delay commands
    sleep_ms(3000)  # for mpremote to get in, since a watchdog cannot be stopped
    watchdog = machine.WDT(timeout=8000)
    waited = 0  # seconds without Wi-Fi
    while True:
        door, waited = None, 0 if wifi.isconnected() else waited + 1
        try:
            if not waited:
                door = Door(settings, board)
                door.run(watchdog)
            elif waited % 20 == 1:
                print("heartlatch: joining", settings["wifi"])
                wifi.connect(settings["wifi"], settings["wifi_password"])
        except OSError as error:
            print("heartlatch:", error)
        finally:
            board.lock()
            board.led.value(0)
            if door:
                door.broker.socket.close()
        watchdog.feed()
        sleep_ms(1000)


main()
