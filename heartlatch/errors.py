"""The errors that a user can act on. Each message names the cause and what to do next."""


class HeartlatchError(Exception):
    """Bad input or a bad environment: shown as a message, never as a traceback."""


class ConfigError(HeartlatchError):
    """A configuration or a setting cannot be used."""


class FieldError(ConfigError):
    """One value cannot be used. A form shows the `problem` beside its `field`, and anything else the `message`."""

    def __init__(self, field: str, problem: str, message: str | None = None) -> None:
        super().__init__(field, problem, message)
        self.field, self.problem, self.message = field, problem, message or problem

    def __str__(self) -> str:
        return self.message


class RecordingError(HeartlatchError):
    """A recording cannot be read."""


class EnrolmentError(HeartlatchError):
    """A signal is too poor or too short to enrol on."""


class StoreError(HeartlatchError):
    """The store is damaged or locked, or refuses a change."""


class DamagedStoreError(StoreError):
    """A backup may mend it. The advice stands apart, since it is no help when the backup is what is damaged."""

    def __init__(self, cause: str, advice: str = "Run `heartlatch restore`.") -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}"


class SiteAwayError(StoreError):
    """A site's database does not answer. The message has its address and the cause, for whoever runs it."""


class UnconfirmedError(StoreError):
    """A change has a consequence that the operator may not intend. It goes through once they confirm it."""


class AnotherHeartError(EnrolmentError):
    """A heartbeat is clearly not that of the person under whose name it was to be enrolled."""


class NotFoundError(HeartlatchError):
    """There is nothing of that name."""


class NoSuchPersonError(NotFoundError):
    """Nobody has that name."""

    def __init__(self, name: str) -> None:
        super().__init__(f"Nobody called {name!r} is known. Check the list of people.")


class LinkError(HeartlatchError):
    """A port, a broker, a device or the daemon cannot be reached."""
