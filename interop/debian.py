"""A fresh Debian, booted with its own systemd in a container whose only network is its own loopback."""

import os
import shutil
import subprocess

import psutil

from heartlatch.testing.programs import Process
from rig.programs import ROOT, run_command

FRESH = ROOT / "build/interop" / os.environ.get("DEBIAN", "bookworm")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Debian(Process):
    """`shared` is a folder that it sees as /mnt."""

    def __init__(self, folder, shared):
        self.root = folder / "root"
        subprocess.run(["cp", "--archive", FRESH, self.root], check=True)
        # The broker stays off until a test has moved it away from the usual port.
        self.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n").chmod(0o755)
        (self.root / "etc/systemd/system/multi-user.target.wants/mosquitto.service").unlink()
        options = "--boot --private-network --register=no --keep-unit --link-journal=no --console=pipe"
        command = ["systemd-nspawn", *options.split(), f"--directory={self.root}", f"--bind-ro={shared}:/mnt"]
        super().__init__(command, folder / "console.log")

    def ready(self):
        children = psutil.Process(self.process.pid).children()
        self._init = next((one.pid for one in children if one.name() == "systemd"), None)
        return self._init and self.attempt("systemctl is-active multi-user.target").returncode == 0

    def attempt(self, script):
        """Run a script in root's shell. It stops at the first command that fails."""
        enter = ["nsenter", f"--target={self._init}", "--all", "env", "-i", f"PATH={_PATH}", "LANG=C.UTF-8"]
        return run_command([*enter, "bash", "-eo", "pipefail", "-c", script], timeout=200)

    def run(self, script):
        """The same, but it must succeed. Returns what it printed."""
        done = self.attempt(script)
        assert done.returncode == 0, done.stdout + done.stderr + self.journal()
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout

    def journal(self):
        return self.attempt("journalctl --unit heartlatch --unit mosquitto --lines 40").stdout

    def write(self, path, text):
        (file := self.root / path.lstrip("/")).write_text(text)
        return file

    def __exit__(self, *_):
        if hasattr(self, "process"):
            self.stop()  # which shuts it down
        shutil.rmtree(self.root)
