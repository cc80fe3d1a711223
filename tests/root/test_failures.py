"""Endless loops, dead processes and answers that cannot be written out."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import rlmc
from rlmc.inputs import bind
from rlmc.root.tools import Tool
from rlmc.root.workspace import Workspace
from tests.root.harness import Waves, run_turns

posix = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def saved(tmp_path):
    def write(code):
        (tmp_path / "p.rlm").write_text(f"# rlmc program, format 1\n{code}\n")
        return tmp_path / "p.rlm"

    return write


@pytest.mark.parametrize(
    "body",
    [
        "P.grep('row').count().collect()",
        "n += 1\n    P.grep(f'row|{n}').count().collect()",
        "try:\n        P.lines().parse('no {x}').collect()\n    except Exception:\n        pass",
    ],
)
def test_an_endless_loop_around_a_free_query_runs_out_of_time(saved, monkeypatch, body):
    monkeypatch.setattr("rlmc.root.clock.QUERY_ALLOWANCE", 2)
    program = saved(f"n = 0\nwhile True:\n    {body}")
    with pytest.raises(rlmc.Refused, match="queries took too long"):
        rlmc.rerun(program, "row\n" * 2000, turn_seconds=0.3, budget=rlmc.Budget(seconds=60))


@pytest.mark.parametrize(
    "code",
    [
        "Final = math.factorial(2000)",
        "Final = [{'n': -(10**5000)}]",
        "Final = {10**5000: 1}",
        "Final = []\nfor _ in range(280):\n    Final = [Final]",
        "Final = []\nFinal.append(Final)",
        "Final = rlm(10**5000)",
        "Final = query([{'n': 10**5000}]).collect()",
        "Final = P.lines().limit(-(10**5000)).collect()",
    ],
)
def test_a_value_that_cannot_be_written_out_is_a_plain_error(saved, command, tmp_path, code):
    (tmp_path / "in.txt").write_text("a")
    status, out, err = command("run", saved(code), tmp_path / "in.txt", "--json")
    assert status == 2 and err.startswith("rlmc: ") and not json.loads(out)["complete"]


@pytest.mark.parametrize(
    "text",
    ["f'{q}'", "f'{q!r:>9}'", "str(q)", "'{}'.format(q)", "format(q)", "'%s' % q", "str([q])"],
)
def test_a_query_is_never_sent_as_text(text):
    [step], spender = run_turns(f"q = P.lines().count()\nprint(q)\nrlm('Many? ' + {text})")
    assert "Call .collect() first" in step.error and not spender.sent
    assert "no value until .collect()" in step.output


def kill_worker(workspace):
    os.kill(workspace._sandbox._session.worker_pid, signal.SIGKILL)


@posix
def test_variables_survive_the_death_of_the_process():
    async def main():
        tools = {"crash": Tool(lambda: kill_worker(workspace))}
        async with Workspace.open(bind("abc"), tools, 10) as workspace:
            run = partial(workspace.run, subcalls=Waves())
            await run("x = 1")
            kill_worker(workspace)
            steps = [await run("x += len(P)")]
            kill_worker(workspace)
            return [*steps, *[await run(c) for c in ("x = 0\ncrash()", "Final = x, P")]]

    after, during, last = asyncio.run(main())
    assert after.error is None
    assert "Crash" in during.error and "as they were before this turn" in during.error
    assert last.final == ((4, "abc"),)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@posix
def test_a_busy_sandbox_ends_with_a_killed_parent():
    script = """
import asyncio
from rlmc.root.output import PrintedText
from rlmc.root.sandbox import Sandbox
async def main():
    async with Sandbox.open(60) as sandbox:
        pid = sandbox._session.worker_pid
        asyncio.get_running_loop().call_later(0.2, lambda: print(pid, flush=True))
        await sandbox.run("while True: pass", None, PrintedText())
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        assert is_running(pid)
        parent.kill()
    deadline = time.monotonic() + 20
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_running(pid)


# The native thread is held up just after it wakes the loop, as on a loaded machine.
LATE_THREAD = """
import asyncio, sys, time, types
from rlmc.root.sandbox import Sandbox
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.6)
async def main():
    loop = asyncio.get_running_loop()
    wake = loop._write_to_self
    async with Sandbox.open(10):
        loop._write_to_self = lambda: (wake(), time.sleep(0.3))
asyncio.run(main())
sys.modules["slow"] = types.ModuleType("slow")
sys.modules["slow"].exit = SlowExit()
"""


def test_a_script_that_ends_at_once_does_not_abort():
    ended = subprocess.run([sys.executable, "-c", LATE_THREAD], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
