"""Budgets that runs share, and answers that are paid for once."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pytest

import rlmc
from rlmc.cli.main import main
from rlmc.testing import fake_model
from tests.provider import Provider

RULES = {
    "Long?": lambda text: len(text) > 5,
    "Add up": lambda texts: f"sum {sum(int(t[4:]) if t[:3] == 'sum' else 1 for t in texts)}",
}
TEXTS = [f"row {n}" for n in range(300)]


def long_ones(P):
    return P.documents().filter_llm("Long? {text}").count()


@pytest.fixture
def provider():
    with Provider(RULES) as running:
        yield running


def test_runs_share_a_budget_across_threads(provider):
    budget = rlmc.Budget(calls=10)
    options = {"model": provider.model(), "budget": budget, "cache": False}
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: rlmc.run(long_ones, TEXTS, **options), range(3)))
    assert budget.spent.calls == len(provider.calls) == sum(r.usage.calls for r in results) == 10
    assert budget.spent.usd == pytest.approx(provider.billed.usd)


def test_a_block_covers_its_runs_and_its_threads(provider):
    def run(**options):
        return rlmc.run(long_ones, TEXTS, model=provider.model(), cache=False, **options)

    with rlmc.Budget(calls=8) as outer, ThreadPoolExecutor(1) as pool:
        assert run(budget=rlmc.Budget(calls=100)).complete
        assert pool.submit(run).result().stopped == "calls"
    assert outer.spent.calls == len(provider.calls) == 8
    assert run().complete


def test_with_no_limit_a_priced_model_stops_at_a_dollar():
    result = rlmc.run(long_ones, TEXTS, model=fake_model(RULES, price=(500, 500)))
    assert result.stopped == "usd" and 0.5 < result.usage.usd <= 1
    assert "--max-usd" in result.notes[-1] and "$1" in result.notes[-1]


def test_a_dollar_cap_needs_a_price(provider):
    with pytest.raises(rlmc.Refused, match="No price is known"):
        rlmc.run(long_ones, TEXTS, model=provider.model(price=None), budget=rlmc.Budget(usd=5))


@pytest.mark.parametrize("cap", [-1, float("nan"), "5"])
def test_a_cap_is_a_number(cap):
    with pytest.raises(rlmc.Refused):
        rlmc.Budget(usd=cap)


def test_a_deadline_does_not_wait_for_a_stalled_server():
    released = threading.Event()
    with Provider(RULES, before=lambda _: released.wait(30)) as stalled:
        result = rlmc.run(long_ones, TEXTS, model=stalled.model(), budget=rlmc.Budget(seconds=1))
        assert result.stopped == "seconds" and not any(call.status for call in stalled.calls)
        released.set()


@pytest.mark.parametrize("cap", [{"calls": 4}, {"tokens": 4500}])
def test_a_reduce_keeps_back_its_last_step(provider, cap):
    def total(P):
        return P.documents().reduce_llm("Add up {text}")

    texts = [f"row {n}" for n in range(1000)]
    result = rlmc.run(total, texts, model=provider.model(), budget=rlmc.Budget(**cap))
    *leaves, last = provider.calls
    assert not result.complete and len(leaves) > 1 and last.rows[0] == "sum 50"
    assert result.partial == f"sum {50 * len(leaves)}"


def test_a_capped_pipeline_still_finishes_some_rows():
    def program(P):
        return P.documents().map_llm("Size? {text}", n=int).filter_llm("Big? {n} {text}")

    model = fake_model({"Size?": len, "Big?": True})
    texts = [f"row {n}" for n in range(3000)]
    result = rlmc.run(program, texts, model=model, budget=rlmc.Budget(calls=10))
    assert result.stopped == "calls" and len(result.partial) >= 150


def test_only_new_rows_are_paid_for(provider):
    for texts, options, sent in [
        (TEXTS[:100] * 3, {}, 100),
        (TEXTS[:110], {"pack": 7}, 10),
        (TEXTS[:5], {"pack": 1}, 5),
        (TEXTS[:5], {"model": provider.model("other")}, 5),
        (TEXTS[:5] * 2, {"cache": False}, 5),
    ]:
        provider.calls.clear()
        rlmc.run(long_ones, texts, **{"model": provider.model(), **options})
        assert len(provider.rows) == sent


def test_two_operators_share_answers_in_flight():
    def program(P):
        kept = [P[name].documents().filter_llm("Long? {text}") for name in "ab"]
        return kept[0].join(kept[1], on="text").count()

    with Provider(RULES, before=lambda _: time.sleep(0.02)) as slow:
        result = rlmc.run(program, {"a": TEXTS[:70], "b": TEXTS[30:90]}, model=slow.model())
    assert result.value == 40 and sorted(slow.rows) == sorted(TEXTS[:90])


def test_inside_a_running_loop():
    async def main():
        model = fake_model(RULES)
        both = [rlmc.arun(long_ones, TEXTS, model=model) for _ in range(2)]
        return [rlmc.run(long_ones, TEXTS, model=model), *await asyncio.gather(*both)]

    assert [result.value for result in asyncio.run(main())] == [290] * 3


def test_cancelling_arun_stops_the_spending():
    async def main(slow):
        task = asyncio.create_task(rlmc.arun(long_ones, TEXTS, model=slow.model(), concurrency=1))
        while not slow.calls:
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task])

    with Provider(RULES, before=lambda _: time.sleep(0.3)) as slow:
        asyncio.run(main(slow))
    assert len(slow.calls) < 6


def test_a_damaged_foreign_or_newer_cache_is_refused_and_left_alone(tmp_path):
    def refusal():
        before = file.read_bytes()
        with pytest.raises(rlmc.Refused) as refused:
            rlmc.run(long_ones, TEXTS, model=fake_model(RULES), cache=tmp_path)
        assert file.read_bytes() == before
        return str(refused.value)

    def change(statement):
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            db.execute(statement)

    file = tmp_path / "answers.sqlite"
    rlmc.run(long_ones, TEXTS, model=fake_model(RULES), cache=tmp_path)
    change("PRAGMA user_version = 99")
    assert "Upgrade rlmc" in refusal()
    change("PRAGMA application_id = 1")
    assert "not an rlmc cache" in refusal()
    file.write_bytes(b"not a database" * 100)
    assert "damaged" in refusal()


def fill_the_disk(monkeypatch):
    connect = sqlite3.connect

    def cramped(path, *args, **kwargs):
        db = connect(path, *args, **kwargs)
        if str(path).endswith("answers.sqlite"):
            db.execute("PRAGMA max_page_count = 6")
        return db

    monkeypatch.setattr(sqlite3, "connect", cramped)


def test_a_full_disk_is_reported_and_loses_no_answer(monkeypatch, provider):
    fill_the_disk(monkeypatch)
    result = rlmc.run(long_ones, TEXTS, model=provider.model())
    assert result.value == 290 and len(provider.rows) == 300
    assert "disk is full" in result.notes[0]


def test_a_cache_that_cannot_be_written_still_gives_what_it_has(monkeypatch, provider):
    rlmc.run(long_ones, TEXTS, model=provider.model())
    fill_the_disk(monkeypatch)
    new = [f"new row {n}" for n in range(12_000)]
    result = rlmc.run(long_ones, new + TEXTS + new[:100], model=provider.model())
    assert result.value == 12_390 and len(provider.rows) == 12_300
    assert len(result.notes) == 1


def test_clearing_a_cache_that_is_in_use_frees_its_space(tmp_path, provider):
    def size():
        return sum(file.stat().st_size for file in tmp_path.glob("answers.sqlite*"))

    def program(P):
        return P.documents().filter_llm("Long? {text}")

    texts = [f"a row {n}" for n in range(12_000)]
    rows = rlmc.stream(program, texts, model=provider.model(), cache=tmp_path)
    start, before = list(islice(rows, 6000)), size()
    assert main(["cache", "clear", "--cache", str(tmp_path)]) == 0
    assert size() < before / 2
    assert [row["text"] for row in [*start, *rows]] == texts and len(provider.rows) == 12_000


def test_a_reduce_after_a_capped_map_still_answers(provider):
    def total(P):
        return P.documents().filter_llm("Long? {text}").reduce_llm("Add up {text}")

    result = rlmc.run(total, TEXTS, model=provider.model(), budget=rlmc.Budget(calls=4))
    assert (result.stopped, result.partial, len(provider.calls)) == ("calls", "sum 50", 4)


def test_the_answers_of_a_run_that_never_closed_its_cache_are_found(provider):
    script = f"""
import os, rlmc
model = rlmc.Model("openai/sim", api_base={provider.url!r}, price=(1, 1))
program = lambda P: P.documents().filter_llm("Long? {{text}}").where(lambda row: os._exit(9))
rlmc.run(program, {TEXTS[:50]}, model=model)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    again = rlmc.run(long_ones, TEXTS[:50], model=provider.model())
    assert (again.value, len(provider.calls)) == (40, 1)


@pytest.mark.parametrize("inbox", [1, 20_000, 10**9])
def test_a_late_duplicate_is_free_whether_or_not_its_answer_is_filed(monkeypatch, provider, inbox):
    monkeypatch.setattr("rlmc.runtime.cache._INBOX_BYTES", inbox)
    texts = [f"row {n}" for n in range(5000)]
    assert rlmc.run(long_ones, texts * 2, model=provider.model()).complete
    assert sorted(provider.rows) == sorted(texts)
