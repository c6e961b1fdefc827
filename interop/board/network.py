"""Stands in for a board's `network` module under MicroPython's Unix port."""

STA_IF = 0


class WLAN:
    PM_NONE = 0

    def __init__(self, interface):
        self.joined = False

    def active(self, on):
        pass

    def config(self, pm):
        pass

    def connect(self, name, password):
        self.joined = True

    def isconnected(self):
        return self.joined
