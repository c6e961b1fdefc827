import os
import signal
import subprocess
import sys

import pytest

from heartlatch.errors import HeartlatchError
from heartlatch.workers import Workers

two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core runs the work in place")

# Each worker says that it has begun, and then waits until its standard input is closed.
WAITING = """
import os, signal, sys
from heartlatch.workers import Workers

def work(_):
    os.write(1, b"begun\\n")
    os.read(0, 1)
    os.write(1, b"finished\\n")

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with Workers(2).start(work, range(2), interruptible=sys.argv[1] == "True") as results:
        os.write(1, b"begun\\n")
        list(results)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.fixture
def waiting(stack):
    def start(interruptible):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", WAITING, str(interruptible)]
        process = stack.enter_context(subprocess.Popen(command, start_new_session=True, **pipes))
        stack.callback(process.stdin.close)
        assert [process.stdout.readline() for _ in range(3)] == [b"begun\n"] * 3
        return process

    return start


@pytest.mark.parametrize("jobs", [1, 2, None])
def test_results_keep_their_order_and_go_on_after_an_error(jobs):
    with Workers(jobs).start(lambda number: 12 // number, [1, 0, 2, 3], interruptible=False) as results:
        assert next(results) == 12
        with pytest.raises(ZeroDivisionError):
            next(results)
        assert list(results) == [6, 4]
    assert Workers(jobs).map("nothing", str, []) == []


@two_cores
def test_a_killed_worker_is_an_error_with_advice():
    with pytest.raises(HeartlatchError, match="--jobs 1"):
        Workers(2).map("dying", lambda _: os.kill(os.getpid(), signal.SIGKILL), range(2))


@two_cores
def test_ctrl_c_stops_interruptible_work_at_once(waiting):
    process = waiting(interruptible=True)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.stdout.read(), process.stderr.read(), process.wait()) == (b"", b"", 130)


@two_cores
def test_ctrl_c_lets_other_work_finish_what_it_began(waiting):
    process = waiting(interruptible=False)
    os.killpg(process.pid, signal.SIGINT)
    process.stdin.close()
    assert (process.stdout.read(), process.stderr.read(), process.wait()) == (b"finished\n" * 2, b"", 130)


@two_cores
def test_workers_end_with_a_killed_parent(waiting):
    process = waiting(interruptible=False)
    process.kill()
    assert process.stdout.read() == b""  # the pipe closes only when every worker has gone
