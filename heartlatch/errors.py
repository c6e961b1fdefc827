"""The errors that a user can act on. Each message names the cause and what to do next."""


class HeartlatchError(Exception):
    """Bad input or a bad environment: shown as a message, never as a traceback."""


class ConfigError(HeartlatchError):
    """The configuration cannot be used."""


class RecordingError(HeartlatchError):
    """A recording cannot be read."""


class EnrolmentError(HeartlatchError):
    """A signal is too poor or too short to enrol on."""


class StoreError(HeartlatchError):
    """The store is damaged or locked, or refuses a change."""
