"""Fixtures for the tests of the package that CMake puts in build/python."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import millstream
import pytest


@pytest.fixture
def graph():
    return millstream.Graph()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as threads:
        yield threads


@pytest.fixture
def until_waiting():
    """Returns once `count` calls are parked in the session."""

    def wait(session, count=1):
        deadline = time.monotonic() + 60
        while sum(entry.count for entry in session.waits().entries) < count:
            assert time.monotonic() < deadline, session.waits()
            os.sched_yield()

    return wait


@pytest.fixture
def run_script():
    """Runs Python code in a process of its own, which must end quietly, and returns its output."""

    def run(code):
        folder = str(Path(millstream.__file__).parents[1])
        preamble = "import os, sys, threading\nimport numpy as np\nimport millstream\n"
        done = subprocess.run(
            [sys.executable, "-c", preamble + textwrap.dedent(code)],
            env={**os.environ, "PYTHONPATH": folder},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


@pytest.fixture
def interrupt_when_waiting(until_waiting, pool):
    """Sends this process Ctrl-C as soon as something waits in the session."""

    def send(session):
        until_waiting(session)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda session: pool.submit(send, session)
    signal.signal(signal.SIGINT, earlier)
