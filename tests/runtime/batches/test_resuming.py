"""A job outlives its process: the same run picks it up, and `rlmc batches` manages it."""

import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rlmc
from tests.batch_provider import BatchProvider
from tests.runtime.batches.common import (
    EVENS,
    ROWS,
    RULES,
    each_api,
    evens,
    is_creation,
    leave_a_job,
    run,
    said,
    stop_when,
    tickets,
)


@each_api
def test_an_interrupted_job_is_picked_up_however_the_rows_would_be_packed(dialect):
    with BatchProvider(RULES, dialect) as provider:
        leave_a_job(provider)
        [ticket] = tickets()
        assert "a-test-key" not in ticket.read_text() and ticket.stat().st_mode & 0o077 == 0
        result = run(provider, pack=7)
    assert (result.value, provider.sizes, tickets()) == (EVENS, [4], [])
    assert result.usage.usd == pytest.approx(provider.billed.usd / 2)
    assert "0 cache hits" in result.plan


def test_with_a_changed_input_only_the_new_rows_are_sent():
    with BatchProvider(RULES) as provider:
        leave_a_job(provider)
        result = run(provider, rows=["row 1000", *ROWS[::-1]])
    assert result.value == [{"text": "row 1000"}, *EVENS[::-1]]
    assert sorted(provider.rows) == sorted(["row 1000", *ROWS])


def _twins(P):
    twins = P.documents().join_llm(P.documents(), "Twins? {left.text} {right.text}", symmetric=True)
    return twins.count()


def _tallied(P):
    return evens(P).reduce_llm("Tally them: {text}")


def _ranked(P):
    return P.documents().rank_llm("Which is larger? {text}", k=3).select("text")


@pytest.mark.parametrize(("program", "jobs"), [(_twins, 1), (_tallied, 2), (_ranked, 2)])
def test_a_later_round_or_another_shape_is_picked_up_too(program, jobs, tmp_path):
    rules = RULES | {"Twins": lambda left, right: left[:-1] == right[:-1], "Tally": "many"}
    rules["larger"] = lambda text: int(text.split()[-1])
    with BatchProvider(rules) as whole, BatchProvider(rules) as provider:
        expected = run(whole, program, ROWS[:60], cache=tmp_path / "other")
        provider.after_call = lambda *_: setattr(provider, "held", len(provider.jobs) >= jobs)
        stop_when(lambda: provider.held, provider, program, ROWS[:60])
        provider.after_call, provider.held = lambda *_: None, False
        assert run(provider, program, ROWS[:60]).value == expected.value
    assert (provider.sizes, provider.billed, tickets()) == (whole.sizes, whole.billed, [])


def test_requests_that_no_one_asks_for_stay_for_a_later_run():
    with BatchProvider(RULES) as provider:
        leave_a_job(provider)
        assert run(provider, rows=ROWS[:60]).value == EVENS[:30]
        assert run(provider).value == EVENS
    assert (provider.sizes, tickets()) == ([4], [])


@each_api
def test_a_kill_at_any_call_never_submits_twice(dialect, tmp_path):
    """The folder as it was during each call is what `kill -9` would have left."""
    copies = []

    def copy(method, path):
        if provider.jobs:
            copies.append(shutil.copytree(tmp_path / "cache", tmp_path / f"copy{len(copies)}"))

    with BatchProvider(RULES, dialect) as provider:
        provider.after_call = copy
        run(provider)
        provider.after_call = lambda *_: None
        assert len(copies) >= 2
        for folder in copies:
            assert run(provider, cache=folder).value == EVENS
    assert provider.sizes == [4]


def test_a_real_kill_while_the_job_is_being_created(save, command):
    created, killed = threading.Event(), threading.Event()

    def stall(method, path):
        if is_creation(method, path):
            created.set()
            killed.wait(60)

    code = "P.lines().filter_llm('Is it even? {text}').count()"
    with BatchProvider(RULES) as provider:
        provider.after_call = stall
        words = ["run", "-e", code, save("rows.txt", "\n".join(ROWS)), *provider.flags(), "--batch"]
        main = "from rlmc.cli.main import main; main()"
        with subprocess.Popen([sys.executable, "-c", main, *words]) as process:
            created.wait(120)
            process.kill()
        killed.set()
        status, out, errors = command(*words)
    assert (status, out.strip(), provider.sizes) == (0, "100", [4])
    assert "Looking for batch job" in errors


def test_two_runs_at_once_share_one_job(caplog):
    with BatchProvider(RULES) as provider, ThreadPoolExecutor() as pool:
        provider.held = True
        runs = [pool.submit(run, provider) for _ in range(2)]
        while "Another process" not in caplog.text and not any(each.done() for each in runs):
            time.sleep(0.01)
        provider.held = False
        assert [each.result().value for each in runs] == [EVENS, EVENS]
    assert provider.sizes == [4]


def test_the_cap_holds_across_a_restart():
    rows = [f"row {n}" for n in range(3000)]
    with BatchProvider(RULES) as provider:
        stop_when(lambda: provider.jobs[1:], provider, rows=rows, budget=rlmc.Budget(usd=0.006))
        result = run(provider, rows=rows, budget=rlmc.Budget(usd=0.006))
        assert result.stopped == "usd" and said(result, "counts toward its caps")
        assert 0.8 * 0.006 < provider.billed.usd / 2 <= 0.006
        # A run that reached its cap is over, so the next has a cap of its own.
        assert run(provider, rows=rows, budget=rlmc.Budget(calls=1)).usage.calls == 1
    assert len(provider.rows) == len(set(provider.rows))


def test_a_deadline_leaves_the_job_and_says_so():
    with BatchProvider(RULES) as provider:
        provider.held = True
        leave_a_job(provider)
        provider.held = True
        result = run(provider, budget=rlmc.Budget(seconds=0.5))
    assert result.stopped == "seconds" and len(tickets()) == 1
    assert said(result, "Still with the provider: 1 batch job")


@each_api
def test_list_and_cancel(dialect, command, monkeypatch):
    monkeypatch.setenv("MY_KEY", "a-test-key-123")
    flags = "--json", "--api-key-env", "MY_KEY"
    with BatchProvider(RULES, dialect) as provider:
        leave_a_job(provider)
        provider.held = True
        [job] = json.loads(command("batches", *flags)[1])
        assert (job["job"], job["state"], job["requests"]) == (provider.jobs[0].id, "waiting", 4)
        assert command("batches", "cancel", job["job"], *flags)[0] == 0
        assert "cancelled" in command("batches", *flags[1:])[1]
        provider.held = False
        result = run(provider)
    assert (result.value, provider.sizes) == (EVENS, [4, 4 if dialect == "gemini" else 3])
    assert result.usage.usd >= provider.billed.usd / 2 * 0.999
    assert "No batch job" in command("batches")[2]


def test_cancelling_stops_the_run_that_waits():
    with BatchProvider(RULES) as provider:
        provider.fate = lambda job: provider.end(job, "cancelled", 1)
        result = run(provider)
    assert (result.stopped, result.partial, provider.sizes) == ("provider", EVENS[:25], [4])


def test_forget_and_bad_names(command):
    with BatchProvider(RULES) as provider:
        leave_a_job(provider)
        assert command("batches", "cancel")[0] == command("batches", "cancel", "nope")[0] == 2
        assert command("batches", "forget", "--all")[0] == 0
    assert tickets() == [] and provider.jobs[0].state == "waiting"


@pytest.mark.parametrize(("text", "why"), [('{"version": 2}', "has format 2"), ("{", "damaged")])
def test_a_ticket_that_cannot_be_read_is_refused_and_kept(text, why):
    with BatchProvider(RULES) as provider:
        leave_a_job(provider)
        tickets()[0].write_text(text)
        with pytest.raises(rlmc.Refused, match=why):
            rlmc.run(evens, ROWS, model=provider.model(), batch=True)
    assert provider.sizes == [4] and tickets()[0].read_text() == text


def test_nothing_is_submitted_if_the_ticket_cannot_be_saved(monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("rlmc.runtime.batches.tickets.atomic_write", full)
    with BatchProvider(RULES) as provider:
        result = run(provider)
    assert (result.stopped, result.usage.usd, provider.jobs) == ("provider", 0, [])


def test_a_run_that_is_stopped_during_the_upload_starts_no_job():
    budget = rlmc.Budget(usd=1)
    with BatchProvider(RULES) as provider:
        provider.after_call = lambda method, path: path == "files" and time.sleep(0.1)
        stop_when(lambda: provider.files, provider, budget=budget)
    assert (provider.jobs, tickets(), budget.spent) == ([], [], rlmc.Usage())
