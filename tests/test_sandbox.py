"""The limits that OCR, large files and deep models share. This file is also the sandboxed module."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from chartsift.sandbox import (
    KilledError,
    MemoryLimitError,
    Packet,
    Sandbox,
    SandboxError,
    TimeLimitError,
    serve,
    time_limit,
)

MODULE = "tests.test_sandbox"
PATHS = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
PARENT = f"""
from {MODULE} import *
sandbox = Sandbox(MODULE)
sandbox.send(Packet({{"do": "start a program"}}))
print(sandbox.process.pid, sandbox.receive().fields["pid"], flush=True)
sandbox.send(Packet({{"do": "wait"}}))
input()
"""


def answer(request):
    match request.fields["do"]:
        case "echo":
            print("Noise from a library")
            return Packet({"file": tempfile.mkstemp()[1], "niceness": os.nice(0)}, request.content)
        case "allocate":
            _held = os.urandom(2**27)
            time.sleep(60)
        case "spin":
            with time_limit(processor_seconds=0.05):
                sum(range(10**12))
        case "hang":
            with time_limit(clock_seconds=0.05):
                time.sleep(60)
        case "wait":
            time.sleep(600)
        case "start a program":
            return Packet({"pid": subprocess.Popen(["sleep", "600"]).pid})
        case number:
            os.kill(os.getpid(), number)
    return None


def test_bytes_pass_both_ways_and_temporary_files_go_with_the_sandbox():
    content = os.urandom(2**22)
    with Sandbox(MODULE, environment=PATHS) as sandbox:
        sandbox.send(Packet({"do": "echo"}, content))
        reply = sandbox.receive()
        assert (reply.content, reply.fields["niceness"]) == (content, min(os.nice(0) + 3, 19))
        assert Path(reply.fields["file"]).exists()
    assert not Path(reply.fields["file"]).exists()
    assert not sandbox.is_alive


@pytest.mark.parametrize(
    ("action", "error"),
    [
        ("allocate", MemoryLimitError),
        ("spin", TimeLimitError),
        ("hang", TimeLimitError),
        (signal.SIGKILL, KilledError),
        (signal.SIGSEGV, SandboxError),
    ],
)
def test_each_way_of_ending_has_its_own_error(action, error):
    with Sandbox(MODULE, memory_mib=100, environment=PATHS) as sandbox:
        sandbox.send(Packet({"do": action}))
        with pytest.raises(SandboxError) as raised:
            sandbox.receive()
    assert raised.type is error


def test_a_busy_child_and_its_programs_end_when_the_parent_is_killed(tmp_path):
    from testing.server import wait_for

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | PATHS | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", PARENT], env=environment, **pipes) as parent:
        pids = {int(pid) for pid in parent.stdout.readline().split()}
        parent.kill()
    assert len(pids) == 2
    wait_for(lambda: not any(one.pid in pids and one.info["cmdline"] for one in psutil.process_iter(["cmdline"])))


if __name__ == "__main__":
    serve(answer, niceness=3)
