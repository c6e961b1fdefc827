"""Running the command in a process that has already loaded the libraries, which saves most of its start-up."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired
from tempfile import TemporaryDirectory

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["rig.preloaded"])


class Forked:
    """As much of `subprocess.Popen` as the tests use. The output is appended to two files, which may be the same."""

    def __init__(self, command, files, cwd=None, env=None):
        self.args = list(map(str, command))
        self._process = _SERVER.Process(
            target=_main, args=(self.args, files, cwd or Path.cwd(), env or dict(os.environ))
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if (status := self.poll()) is None:
            self.kill()
            raise TimeoutExpired(self.args, timeout)
        return status

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(command, *, timeout, cwd=None, env=None):
    """As `subprocess.run` does with no input, and with the output captured as text."""
    with TemporaryDirectory() as folder:
        files = Path(folder, "stdout"), Path(folder, "stderr")
        status = Forked(command, files, cwd, env).wait(timeout)
        return CompletedProcess(command, status, *map(Path.read_text, files))


def launch(daemon):
    """In place of `Process.launch`."""
    daemon.log_file.write_text("")
    return Forked(daemon.command, [daemon.log_file] * 2, env=os.environ | daemon.env)


def _main(command, files, cwd, env):
    from heartlatch.cli import main

    for number, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    main()
