"""What is kept of a run, where, and what is never kept."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dspy
import pytest

import rlmc
from rlmc.api.running import prepare
from rlmc.cli.main import main
from rlmc.recording import folder as folder
from rlmc.recording.trimming import MOST_BYTES
from rlmc.testing import fake_model
from tests.provider import Provider, Reject
from tests.report.examples import RULES, items, model, parity


def count_lines(P):
    return P.lines().count()


def on_disk(records):
    return "".join(path.read_text() for path in records.path.iterdir())


def test_runs_lists_each_run_with_what_it_was_billed(listed, capsys):
    with Provider(RULES) as provider:
        rlmc.run(parity, items(range(120)), model=provider.model())
        billed = provider.billed
        rlmc.run(parity, items(range(300)), model=provider.model(), budget=rlmc.Budget(calls=1))
    first, second = listed()
    assert (first["kind"], first["title"], first["status"]) == ("run", "parity", "complete")
    assert first["models"] == ["openai/sim"] and first["usage"]["calls"] == billed.calls == 3
    assert first["usage"]["usd"] == pytest.approx(billed.usd)
    assert (second["status"], second["stopped"]) == ("incomplete", "calls")
    assert listed("--last", "1") == [second]
    assert main(["runs"]) == 0
    printed = capsys.readouterr()
    assert first["id"] in printed.out and "stopped: calls" in printed.out
    assert "2 records: 4 requests" in printed.err


def test_streams_and_async_runs_are_recorded(listed):
    assert len(list(rlmc.stream(parity, items(range(5)), model=model()))) == 5
    asyncio.run(rlmc.arun(parity, items(range(5)), model=model()))
    assert [run["usage"]["calls"] for run in listed()] == [1, 1]


def test_a_run_that_fails_keeps_its_cost_and_its_error(records):
    async def full(name, rows):
        raise OSError("no room")

    prepared = prepare(parity, items(range(5)), None, {"model": model()})
    with pytest.raises(OSError, match="no room"):
        prepared.wait(full)
    record = records.read(None)
    assert (record.summary.status, record.summary.usage.calls) == ("failed", 1)
    assert record.error == "OSError: no room"


def test_a_refusal_and_an_explanation_leave_no_record(listed):
    with pytest.raises(rlmc.Refused, match="API key"):
        rlmc.run(parity, "item 1", model="openai/gpt-4o-mini")
    rlmc.explain(parity, "item 1", model=model())
    assert listed() == []


def test_records_can_be_switched_off(listed, monkeypatch, tmp_path):
    (tmp_path / "count.py").write_text("def count(P): return P.lines().count()")
    command = ["run", f"{tmp_path}/count.py:count", f"{tmp_path}/count.py"]
    assert main([*command, "--no-record"]) == main([*command, "--no-cache"]) == 0
    rlmc.run(count_lines, "a", record=False)
    rlmc.run(count_lines, "a", cache=False)
    monkeypatch.setenv("RLMC_RECORD", "0")
    assert main(command) == 0
    assert listed() == []
    rlmc.run(count_lines, "a", record=True)
    assert len(listed()) == 1


def test_records_go_with_the_cache_and_can_be_cleared(listed, tmp_path):
    rlmc.run(count_lines, "a", cache=tmp_path / "own")
    (mine := tmp_path / "own/runs/notes.jsonl").write_text("not a record")
    assert (len(listed()), len(listed("--cache", f"{tmp_path}/own"))) == (0, 1)
    assert listed("clear", "--cache", f"{tmp_path}/own") == {"cleared": 1}
    assert list(mine.parent.iterdir()) == [mine]


def test_a_record_that_cannot_be_written_loses_no_result(records, caplog):
    records.path.parent.mkdir()
    records.path.write_text("a file is in the way")
    assert len(rlmc.run(parity, items(range(3)), model=model()).value) == 3
    assert "record was not kept" in caplog.text


def test_no_key_is_kept_even_if_rows_and_the_server_repeat_it(records, monkeypatch):
    given, header, other = "given-0123456789", "header-0123456789", "env-0123456789"
    shaped = "sk-proj-" + "a1" * 16
    monkeypatch.setenv("OTHER_API_KEY", other)

    def repeat(call):
        if call.rows == ["item 0"]:
            raise Reject(400, message=f"Bad request with {call.headers}")

    rows = [given, header, other, shaped, "x " * 950 + given, "x " * 15_000 + given, "1"]
    with Provider(RULES, before=repeat) as provider:
        lm = dspy.LM(
            "openai/sim",
            "chat",
            api_base=provider.url,
            api_key=given,
            extra_headers={"X-Key": header},
        )
        result = rlmc.run(parity, [" ".join(rows), "item 0"], model=lm, pack=1)
    assert given in result.partial[0]["text"] and len(result.failures) == 1
    assert "[hidden]" in (kept := on_disk(records))
    assert not [part for part in ("given-0", "header-0", "env-0", "a1a1") if part in kept]
    if os.name == "posix":
        assert [path.stat().st_mode & 0o077 for path in records.path.iterdir()] == [0]


def test_a_record_is_bounded_however_large_the_run(records, report):
    wide = {f"column {n}": "語" * 3000 for n in range(60)}
    rows = [{"text": f"item {n}", **wide} for n in range(200)]
    rlmc.run(lambda P: P.rows().derive(n="1 / (int(text[5:]) % 2)"), rows)
    assert len(on_disk(records)) < MOST_BYTES + 100
    assert "The first 50 of 100." in report().select_one("#failures").text


def test_a_program_with_many_outputs_is_recorded_whole(report):
    rlmc.run(lambda P: {f"{n:x>3000}": P.lines().limit(1) for n in range(110)}, "a")
    assert len(report().select("#result h3")) == 110


def test_a_long_timeline_is_thinned_and_says_so(records, report):
    rlmc.run(parity, items(range(1100)), model=model(), pack=1)
    assert records.read(None).timeline.outcomes == {"answered": 1100}
    requests = report().select_one("#requests")
    assert len(requests.select("rect")) == 550 and "one in 2" in requests.text


def test_only_the_latest_of_each_kind_are_kept(listed, monkeypatch, scripted):
    monkeypatch.setattr(folder, "KEPT", 3)
    scripted("Final = 1").ask()
    for count in range(1, 6):
        rlmc.run(parity, items(range(count)), model=model(), pack=1)
    assert [(run["kind"], run["usage"]["calls"]) for run in listed()] == [
        ("ask", 1),
        *(("run", count) for count in (3, 4, 5)),
    ]


def test_runs_in_threads_each_keep_a_record(listed):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: rlmc.run(count_lines, "a"), range(16)))
    assert len({run["id"] for run in listed()}) == 16


def test_an_optimizers_calls_share_one_record_that_is_whole_at_exit(listed, report):
    script = """
import dspy, rlmc
from tests.report.examples import model, parity
dspy.configure(lm=model().name)
examples = [dspy.Example(P=f"item {n}").with_inputs("P") for n in range(150)]
dspy.Evaluate(devset=examples, metric=lambda *_: 1, num_threads=4)(rlmc.program(parity))
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    [run] = listed()
    assert (run["title"], run["runs"], run["usage"]["calls"]) == ("parity", 150, 150)
    assert "150 requests" in report().select_one(".asks").text


@pytest.mark.parametrize("optimizer", ["search", "copro"])
def test_a_tune_is_one_record_with_the_optimizers_own_prompts(listed, report, optimizer):
    def propose(call):
        if not call.rows:
            fields = {
                "proposed_instruction": "Odd or even? Say.",
                "proposed_prefix_for_output_field": "A",
            }
            call.reply = json.dumps(fields)

    table = [{"text": f"item {n}", "kind": ["even", "odd"][n % 2]} for n in range(40)]
    with Provider({"": "odd"}, after=propose) as provider:
        rlmc.tune(parity, table, optimizer=optimizer, model=provider.model())
    [run] = listed()
    assert (run["kind"], run["status"]) == ("tune", "complete")
    assert run["usage"]["usd"] == pytest.approx(provider.billed.usd)
    page = report()
    assert optimizer in page.select_one("#scores").text
    assert len(page.select("#requests rect")) == len(provider.calls)
    assert ("dspy" in page.select_one("#requests").text) == (optimizer == "copro")


def test_any_value_can_be_recorded(report):
    odd = [b"\xff", float("inf"), 10**30, {1: {2}}, "a\0b\u202e", object(), None]
    rlmc.run(lambda P: P.lines().select(v=lambda row: odd[row["line"] - 1]), "a\n" * len(odd))
    cells = [cell.text for cell in report().select("#result td")]
    assert cells[:5] == ["_w==", "inf", str(10**30), '{"1":[2]}', "a\\x00b\\u202e"]


def test_a_newer_or_damaged_record_is_refused_and_hides_no_other(records, listed, caplog, capsys):
    rlmc.run(parity, "item 1", model=fake_model(RULES))
    [good] = listed()
    text = on_disk(records)
    (records.path / "run-00000001.jsonl").write_text(json.dumps({"rlmc_record": 2}))
    (records.path / "run-00000002.jsonl").write_text(text[:60])
    (records.path / "run-00000003.jsonl").write_text(
        text.replace('"seconds":', '"seconds":NaN,"x":')
    )
    assert listed() == [good] and len(caplog.records) == 3
    for run, message in [
        ("00000001", "has format 2, and this rlmc reads up to 1"),
        ("00000002", "is damaged"),
        ("0000000", "More than one run"),
        ("nothing", "No run has an id"),
    ]:
        assert main(["report", run, "--out", "-"]) == 2
        assert message in capsys.readouterr().err
