"""Running the command in a process that has already loaded the libraries, which saves most of its start-up."""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    ["heartlatch.cli", "heartlatch.daemon.config", "heartlatch.store.roster", __name__]
)


def run(command, *, timeout, cwd=None, env=None):
    """As `subprocess.run` does with no input, and with the output captured as text."""
    with TemporaryDirectory() as folder:
        files = Path(folder, "stdout"), Path(folder, "stderr")
        arguments = list(map(str, command)), files, cwd or Path.cwd(), env or dict(os.environ)
        (process := _SERVER.Process(target=_main, args=arguments)).start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise TimeoutError(command)
        return CompletedProcess(command, process.exitcode, *map(Path.read_text, files))


def _main(command, files, cwd, env):
    from heartlatch.cli import main

    for number, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    main()
