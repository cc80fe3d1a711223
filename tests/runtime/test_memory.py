"""Python's own allocations are traced. The benchmark `memory` measures the whole process."""

import asyncio
import dataclasses
import enum
import sqlite3
import tracemalloc
import uuid
from datetime import datetime, time
from pathlib import PurePosixPath
from typing import Literal
from zoneinfo import ZoneInfo

import pydantic
import pytest

import rlmc
from rlmc.cli.main import main
from rlmc.runtime import loop, spool
from rlmc.runtime.operators import blocking, mapping
from rlmc.runtime.outcomes import Failure
from rlmc.testing import fake_model

WIDTH = 2000  # characters a row, so that a few thousand rows would show if they were held


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(blocking, "_GROUPS_IN_MEMORY", 50)
    monkeypatch.setattr(spool, "ITEMS_IN_MEMORY", 50)
    monkeypatch.setattr(mapping, "_LEAST_WINDOW", 200)
    monkeypatch.setattr("rlmc.runtime.streams.BATCH_ROWS", 50)


def growth(work, folder, counts=(1000, 4000)):
    """The extra peak memory, as a share of the extra input."""
    peaks = []
    for count in 10, *counts:  # the first run imports
        file = folder / f"{count}.txt"
        file.write_text("".join(f"{f'{n} of {count}':<{WIDTH}}.\n" for n in range(count)))
        if count in counts:
            tracemalloc.start()
        try:
            assert work(file) == count
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return (peaks[2] - peaks[1]) / (WIDTH * (counts[1] - counts[0]))


PLANS = {
    "sort": lambda rows: rows.sort("text", descending=True),
    "distinct": lambda rows: rows.distinct("text"),
    "group": lambda rows: rows.group_by("text").agg(n="count()"),
    "shared join": lambda rows: rows.join(rows.select("text", at="offset"), on="text"),
    "skewed join": lambda rows: rows.limit(1).join(rows.select("file", far="text"), on="file"),
}


@pytest.mark.parametrize("plan", PLANS)
def test_plain_operators_hold_no_rows(plan, tmp_path):
    def work(file):
        return sum(1 for _ in rlmc.stream(lambda P: PLANS[plan](P.lines()), file))

    assert growth(work, tmp_path) < 0.15


def test_a_run_that_returns_its_rows_does_hold_them(tmp_path):
    assert growth(lambda file: len(rlmc.run(lambda P: P.lines(), file).value), tmp_path) > 0.8


@pytest.fixture
def earlier_timer():
    """As other work on the loop leaves. Cancelled timers stay queued behind one that is due."""
    waiting = loop.start(asyncio.sleep(50))
    yield
    waiting.cancel()


def test_a_models_answers_are_not_held(tmp_path, monkeypatch, earlier_timer):
    monkeypatch.setattr("rlmc.models.forms.base._REMEMBERED_CHARACTERS", 50_000)
    monkeypatch.setattr("rlmc.models.listeners.HISTORY_CHARACTERS", 50_000)
    model = fake_model({"Which": "a"})

    def program(P):
        return (
            P.lines().map_llm("Which? {text}", kind=Literal["a", "b"]).where("kind == 'a'").count()
        )

    def work(file):
        return rlmc.run(program, file, model=model, concurrency=1).value

    assert growth(work, tmp_path, (600, 2000)) < 0.3  # holding the rows would give over 1


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_out_writes_as_it_goes(suffix, tmp_path):
    (program := tmp_path / "p.py").write_text(
        "import rlmc\n@rlmc.program\ndef main(P):\n    return P.lines()\n"
    )

    def work(file):
        assert main(["run", str(program), str(file), "--out", f"{file}.{suffix}"]) == 0
        with open(f"{file}.{suffix}") as out:
            return sum(" of " in line for line in out)

    assert growth(work, tmp_path) < 0.15


def test_what_spills_comes_back_exact():
    rows = [{"n": n, "key": n * 7 % 120, "side": n % 2} for n in range(400)]

    def program(P):
        table = P.rows()
        others = table.select("side", m="n")
        return {
            "groups": table.group_by("key").agg(all="list(n)"),
            "sorted": table.sort("key", descending=True),
            "joined": table.limit(3).join(others, on="side").select("n", "m"),
            "unmatched": table.limit(2).join(
                others, on="left.side == right.side and right.m == 399", how="left"
            ),
        }

    value = rlmc.run(program, rows).value
    keys = dict.fromkeys(row["key"] for row in rows)
    groups = [{"key": key, "all": [r["n"] for r in rows if r["key"] == key]} for key in keys]
    assert value["groups"] == groups
    assert value["sorted"] == sorted(rows, key=lambda row: -row["key"])
    assert value["joined"] == [{"n": n, "m": m} for n in range(3) for m in range(n % 2, 400, 2)]
    assert [row["right.m"] for row in value["unmatched"]] == [None, 399]


def test_a_programs_own_values_go_to_disk_and_keep_their_classes():
    class Colour(enum.Enum):
        RED = "red"

    class Clause(pydantic.BaseModel):
        colour: Colour

    @dataclasses.dataclass(frozen=True)
    class Span:
        start: int

    def values(n):
        moment = datetime(2020, 1, 1, tzinfo=ZoneInfo("UTC"))
        own = Clause(colour="red"), Span(n)
        return [*own, moment, time(1), uuid.UUID(int=n), PurePosixPath(str(n)), {n}]

    store, failure = spool.Spool(), Failure({}, "parse", "no")
    store.add(((n,), values(n)) for n in range(200))
    store.add([(("failed",), failure)])
    assert list(store.get(7)) == [values(7)]
    assert next(store.get("failed")) is failure
    assert len(store._kept) < 20
    store.close()


def test_a_full_disk_is_a_clear_error(monkeypatch):
    connect = sqlite3.connect

    def cramped(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA max_page_count = 8")
        return db

    monkeypatch.setattr(sqlite3, "connect", cramped)
    with pytest.raises(rlmc.Error, match=r"could not be set aside on disk.*TMPDIR"):
        rlmc.run(lambda P: P.lines().sort("text"), ["x" * 1000] * 200, cache=False)
