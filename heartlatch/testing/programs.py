"""Other programs that a test runs: any process with a log, and Mosquitto."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.errors import LinkError

_START_S, _STOP_S = 30.0, 20.0


def comes_true[Value](condition: Callable[[], Value], seconds: float) -> Value:
    """Wait until a condition holds or the time is over, and return its last value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() <= deadline:
        time.sleep(0.01)
    return value


def free_port() -> int:
    """Find a port below the kernel's own range, so that no client takes it while its server is stopped."""
    while True:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", 20_000 + secrets.randbelow(12_000))) as free,
        ):
            return int(free.getsockname()[1])


class Process:
    """A program that can be stopped and started again, with its output in a log. Leaving its block kills it."""

    process: subprocess.Popen[bytes]

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.command, self.log_file, self.env = command, log, dict(env or {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "process"):
            self.kill()

    @property
    def log(self) -> str:
        """All that it has written since it was last started."""
        return self.log_file.read_text()

    def ready(self) -> bool:
        """Whether it has finished starting."""
        return True

    def launch(self) -> subprocess.Popen[bytes]:
        """Make its process, with an empty log."""
        with self.log_file.open("w") as log:
            return subprocess.Popen(self.command, stdout=log, stderr=log, env=os.environ | self.env)  # noqa: S603

    def start(self) -> Self:
        """Start it, and wait until it is ready."""
        self.process = self.launch()
        started = comes_true(lambda: self.ready() or self.process.poll() is not None, _START_S)
        if not started or self.process.poll() is not None:
            raise LinkError(f"{self.command[0]} did not start. Its log says:\n{self.log}")
        return self

    def signal(self, number: int) -> None:
        """Send it a signal."""
        self.process.send_signal(number)

    def stop(self) -> int:
        """Ask it to end, and return its exit status."""
        self.process.terminate()
        return self.process.wait(_STOP_S)

    def kill(self) -> None:
        """End it at once."""
        self.process.kill()
        self.process.wait()


class Mosquitto(Process):
    """A broker on a free port of the loopback interface. `settings` are lines of its configuration."""

    def __init__(self, folder: Path, settings: str = "allow_anonymous true") -> None:
        if not (program := shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin")):
            raise LinkError("This needs Mosquitto. On Debian, run: sudo apt-get install mosquitto")
        self.port, config = free_port(), folder / "mosquitto.conf"
        self.settings = BrokerSettings(port=self.port)
        config.write_text(
            f"user {getpass.getuser()}\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )
        super().__init__([program, "-c", config], folder / "mosquitto.log")

    @property
    def toml(self) -> str:
        """The line of a configuration that names this broker."""
        return f"mqtt.port = {self.port}\n"

    def ready(self) -> bool:
        """Whether it takes connections."""
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
