"""Stands in for a board's `machine` module under MicroPython's Unix port.

Each line of the pipe `inputs` is JSON that sets a pin, starts a touch or feeds the badge reader. Each change of an
output is printed. A thread plays the timer's interrupt.
"""

# ruff: noqa: PTH123, T201

import _thread
import json
import time

levels = {"lo_plus": 1, "lo_minus": 1, "exit_button": 1, "contact": 0}
samples, keys = [], []


def take_inputs():
    with open("inputs") as pipe:
        for line in pipe:
            name, value = json.loads(line)
            if name == "touch":
                samples.extend(reversed(value))
                levels["lo_plus"] = levels["lo_minus"] = 0
            elif name == "reader":
                keys.extend(value.encode())
            else:
                levels[name] = value


_thread.start_new_thread(take_inputs, ())


class Pin:
    IN, OUT, PULL_UP = 0, 1, 2

    def __init__(self, name, mode=IN, pull=None, value=0):
        self.name = name
        if mode == Pin.OUT:
            self.value(value)

    def value(self, level=None):
        if level is not None and levels.get(self.name) != int(level):
            levels[self.name] = int(level)
            print(json.dumps([self.name, int(level), time.time_ns() / 1e9]) + "\n", end="")
        return levels[self.name]


class ADC:
    def __init__(self, pin):
        pass

    def read_u16(self):
        if len(samples) <= 1:
            levels["lo_plus"] = levels["lo_minus"] = 1
        return samples.pop() << 4 if samples else 0


class UART:
    def __init__(self, number, baud):
        pass

    def read(self, count=4096):
        return bytes(keys.pop(0) for _ in range(min(count, len(keys)))) or None


class Timer:
    def __init__(self, number):
        pass

    def init(self, freq, callback):
        _thread.start_new_thread(self.run, (1_000_000 // freq, callback))

    def run(self, period, callback):
        due = time.ticks_us()
        while True:
            due = time.ticks_add(due, period)
            time.sleep_us(max(time.ticks_diff(due, time.ticks_us()), 0))
            callback(self)


class WDT:
    def __init__(self, timeout):
        self.timeout, self.fed = timeout, time.ticks_ms()

    def feed(self):
        before, self.fed = self.fed, time.ticks_ms()
        if time.ticks_diff(self.fed, before) > self.timeout:
            raise SystemExit("the watchdog would have restarted the board")
