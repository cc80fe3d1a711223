import asyncio
import contextlib
import socket
import subprocess
import sys
import threading
from itertools import islice
from typing import Literal

import pytest

import rlmc
from rlmc.runtime.cluster import connection
from tests.provider import Provider, Reject

RULES = {"Odd or even": lambda text: "odd" if int(text.split()[-1]) % 2 else "even"}
SEATS = [f"seat {n}" for n in range(20_000)]


def parity(P):
    return P.lines().map_llm("Odd or even? {text}", kind=Literal["odd", "even"])


def refusing_seat_3(call):
    if "seat 3" in call.rows:
        raise Reject(400, "content_policy_violation", "The content policy says no.")


def test_a_stream_gives_the_rows_of_a_run():
    async def collect(**options):
        return [row async for row in rlmc.astream(parity, SEATS[:700], **options)]

    with Provider(RULES) as provider:
        options = {"model": provider.model(), "cache": False}
        rows = rlmc.run(parity, SEATS[:700], **options).value
        assert list(rlmc.stream(parity, SEATS[:700], **options)) == rows
        assert asyncio.run(collect(**options)) == rows


def test_the_first_row_does_not_wait_for_the_last():
    seen = threading.Event()
    with Provider(RULES, lambda call: "seat 0" in call.rows or seen.wait(60)) as provider:
        rows = rlmc.stream(parity, SEATS[:150], model=provider.model())
        assert next(rows)["kind"] == "even"
        assert [call.status for call in provider.calls].count(200) == 1
        seen.set()
        assert len(list(rows)) == 149


def test_leaving_the_loop_stops_the_spending_and_keeps_the_answers():
    budget = rlmc.Budget(usd=1)
    with Provider(RULES) as provider:
        for row in rlmc.stream(parity, SEATS, model=provider.model(), budget=budget):
            if row["line"] == 300:
                break
        asked = len(provider.rows)
        assert 300 <= asked <= 600
        assert budget.spent.calls >= len(provider.calls)
        assert rlmc.run(parity, SEATS[:300], model=provider.model()).usage.calls == 0


def test_cancelling_an_async_reader_stops_the_spending():
    async def read(model):
        async with contextlib.aclosing(rlmc.astream(parity, SEATS, model=model)) as rows:
            async for _ in rows:
                asyncio.current_task().cancel()
                await asyncio.sleep(0)

    with Provider(RULES) as provider, pytest.raises(asyncio.CancelledError):
        asyncio.run(read(provider.model()))
    assert 0 < len(provider.rows) <= 200


def test_a_stream_keeps_the_budget_of_the_block_that_made_it():
    with Provider(RULES) as provider:
        with rlmc.Budget(calls=2):
            rows = rlmc.stream(parity, SEATS, model=provider.model())
        assert len(list(islice(rows, 100))) == 100
        with pytest.raises(rlmc.Incomplete, match="cap on requests"):
            next(rows)
    assert len(provider.calls) == 2


def test_a_failed_row_is_never_passed_over_in_silence(caplog):
    with Provider(RULES, refusing_seat_3) as provider:
        with pytest.raises(rlmc.Incomplete, match="1 row failed"):
            list(rlmc.stream(parity, SEATS[:8], model=provider.model()))
        assert "left out" not in caplog.text
        assert len(list(islice(rlmc.stream(parity, SEATS[:8], model=provider.model()), 5))) == 5
    assert "The stream left out 1 row that failed" in caplog.text


def test_a_script_may_end_with_its_stream_open(tmp_path):
    script = """
import rlmc
from rlmc.testing import fake_model
program = lambda P: P.lines().filter_llm("Fine? {text}")
rows = rlmc.stream(program, map(str, range(30_000)), model=fake_model({"Fine": True}))
next(rows)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert any((tmp_path / "cache" / "runs").iterdir())


def test_a_stream_says_what_only_a_result_would_hold(caplog):
    def odd(P):
        return parity(P).where("kind == 'odd'").count()

    def lenient(P):
        return parity(P).using(on_error="null")

    with Provider(RULES) as provider:
        next(rlmc.stream(odd, SEATS, model=provider.model(), within=0.1))
        assert "Approximate: Estimated from" in caplog.text
        list(rlmc.stream(parity, SEATS, model=provider.model(), sample=5))
        assert caplog.text.count("Approximate: ") == 2
    with Provider(RULES, refusing_seat_3) as provider:
        list(rlmc.stream(lenient, SEATS[:8], model=provider.model(), cache=False))
        assert "The stream gave None for 1 row that failed" in caplog.text
        with pytest.raises(rlmc.Incomplete, match="seat 3") as raised:
            list(rlmc.stream(parity, SEATS[:8], model=provider.model(), cache=False))
    assert "result.partial" not in str(raised.value)


def test_a_mistake_is_refused_at_the_call():
    with pytest.raises(rlmc.Refused, match="one query"):
        rlmc.stream(lambda P: {"a": P.lines(), "b": P.lines().count()}, SEATS)


def test_a_run_that_cannot_start_ends_the_stream(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf, pytest.raises(rlmc.Refused, match="cannot be reached"):
        deaf.bind(("127.0.0.1", 0))
        list(rlmc.stream(lambda P: P.lines(), "a", cluster=f"127.0.0.1:{deaf.getsockname()[1]}"))
