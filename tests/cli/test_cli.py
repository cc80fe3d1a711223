"""The command, as a shell meets it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from rlmc.cli.main import main
from tests.provider import Provider, Reject

RULES = {"Size?": len}
PROGRAM = """import rlmc

@rlmc.program
def sizes(P, least: int = 0):
    return P.lines().map_llm("Size? {text}", size=int).where("size >= least").select("text", "size")
"""
COMMAND = [sys.executable, "-c", "import sys, rlmc.cli.main as cli; sys.exit(cli.main())"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    monkeypatch.chdir(tmp_path)
    Path("p.py").write_text(PROGRAM)
    Path("in.txt").write_text("one\nthree\n")


@pytest.fixture
def rlmc(capsys):
    def command(*words):
        return main([str(word) for word in words]), *capsys.readouterr()

    return command


@pytest.fixture
def flags():
    def before(call):
        if "bad" in call.rows:
            raise Reject(400, "content_policy_violation")

    with Provider(RULES, before) as provider:
        yield provider.flags()


def test_a_table_by_default_and_json_on_request(rlmc, flags):
    assert rlmc("run", "p.py", "in.txt", *flags)[:2] == (
        0,
        "text   size\none       3\nthree     5\n",
    )
    status, out, _ = rlmc("run", "p.py:sizes", "in.txt", *flags, "--param", "least=4", "--json")
    result = json.loads(out)
    assert (status, result["complete"], result["value"]) == (
        0,
        True,
        [{"text": "three", "size": 5}],
    )
    units = "calls", "input_tokens", "output_tokens", "usd", "reasoning_tokens"
    assert result["usage"] == dict.fromkeys(units, 0)


def test_an_incomplete_run_never_replaces_the_output_file(rlmc, flags):
    assert rlmc("run", "p.py", "in.txt", *flags, "--out", "out.jsonl")[0] == 0
    Path("in.txt").write_text("bad\ngood\n")
    status, _, err = rlmc("run", "p.py", "in.txt", *flags, "--out", "out.jsonl")
    assert status == 3 and "INCOMPLETE" in err and '"bad"' in err
    assert "three" in Path("out.jsonl").read_text()
    assert json.loads(Path("out.partial.jsonl").read_text()) == {"text": "good", "size": 4}


@pytest.mark.parametrize("extra", [[], ["--json"]])
def test_data_cannot_drive_the_terminal(rlmc, flags, extra):
    Path("in.txt").write_text("\x1b[2J \x9b1m [red]x\n", encoding="utf-8")
    _, out, err = rlmc("run", "p.py", "in.txt", *flags, *extra)
    assert not {"\x1b", "\x9b"} & set(out + err) and "[red]x" in out


def test_an_alias_has_its_own_model(rlmc):
    Path("p.py").write_text(PROGRAM.replace("size=int)", "size=int).using(model='cheap')"))
    with Provider(RULES) as provider:
        alias = ["--model", "cheap=openai/small", "--price", "cheap=1000,0"]
        _, out, _ = rlmc("run", "p.py", "in.txt", *provider.flags(), *alias, "--json")
    usage = json.loads(out)["usage"]
    assert provider.calls[0].body["model"] == "small"
    assert usage["usd"] == pytest.approx(usage["input_tokens"] / 1000)


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        (PROGRAM, ["p.py", "nowhere.txt"], "nowhere.txt"),
        (PROGRAM, ["nowhere.py", "in.txt"], "no program file"),
        (PROGRAM, ["p.py:sises", "in.txt"], "Did you mean 'sizes'"),
        (PROGRAM, ["p.py", "in.txt", "--model", "openai/x"], "OPENAI_API_KEY"),
        (PROGRAM, ["p.py", "in.txt", "--model", "openai/x", "--price", "1"], "IN,OUT"),
        (PROGRAM, ["p.py", "in.txt", "--api-base", "http://127.0.0.1:1"], "--model"),
        (PROGRAM, ["p.py", "in.txt", "--max-usd", "-1"], "0 or more"),
        (PROGRAM, ["p.py", "in.txt", "--disable", "fuze"], "Did you mean 'fuse'"),
        ("def f(:", ["p.py", "in.txt"], "p.py:1: SyntaxError"),
        ("x = 1\nimport nothing_here", ["p.py", "in.txt"], "p.py:2: ModuleNotFoundError"),
        ("x = 1", ["p.py", "in.txt"], "@rlmc.program"),
        (PROGRAM.replace("size=int", "size=Int"), ["p.py", "in.txt"], "p.py:5: NameError"),
    ],
)
def test_bad_input_gets_one_message(rlmc, source, words, message):
    Path("p.py").write_text(source)
    status, out, err = rlmc("run", *words)
    assert (status, out) == (2, "") and message in err and err.count("\n") == 1


def test_explain_and_cache(rlmc, flags):
    def requests():
        return json.loads(rlmc("explain", "p.py", "in.txt", *flags, "--json")[1])["estimate"][
            "calls"
        ]

    assert requests() == 1
    assert "map_llm" in rlmc("run", "p.py", "in.txt", *flags, "--stats")[2]
    assert requests() == 0
    assert "openai/sim" in rlmc("cache")[1]
    assert "Cleared 0" in rlmc("cache", "clear", "--older-than", "1d")[1]
    assert "Cleared 0" in rlmc("cache", "clear", "--model", "other")[1]
    assert rlmc("cache", "clear", "--older-than", "")[0] == 2  # as from a variable that is not set
    assert rlmc("run", "p.py", "in.txt", *flags, "--out", "")[0] == 2
    assert "Cleared 2" in rlmc("cache", "clear", "--model", "openai/sim")[1]
    assert requests() == 1


def start(provider):
    words = ["run", "p.py", "in.txt", *provider.flags(), "--concurrency", "2", "--json"]
    return subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, text=True)


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_resumes_and_processes_share_the_cache(how):
    Path("in.txt").write_text("".join(f"row {n}\n" for n in range(500)))
    released = threading.Event()
    with Provider(RULES, lambda call: call.number < 4 or released.wait(60)) as provider:
        process = start(provider)
        while len(provider.calls) < 6 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(getattr(signal, how))
        out, _ = process.communicate()
        assert len(provider.calls) == 6
        if how != "SIGKILL":
            result = json.loads(out)
            assert (process.returncode, result["stopped"]) == (130, "interrupt")
            assert len(result["partial"]) == 200
        released.set()
        results = [json.loads(each.communicate()[0]) for each in [start(provider), start(provider)]]
    assert [len(result["value"]) for result in results] == [500, 500]
    assert all(result["usage"]["calls"] <= 6 for result in results)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a shell and a full device")
@pytest.mark.parametrize(
    ("ending", "status", "out", "err"),
    [
        ("in.txt >&-", 1, "", "is closed"),
        ("in.txt --out rows.csv >&-", 0, "", "Wrote 1 row"),
        ("in.txt >/dev/full", 1, "", "No space left"),
        ("missing.txt 2>&-", 2, "", ""),
        ("in.txt --stats 2>/dev/full", 0, "2\n", ""),
        ("- <&-", None, "", "rlmc: "),
    ],
)
def test_a_stream_that_is_closed_or_full_gives_no_traceback(ending, status, out, err):
    Path("count.py").write_text("def count(P):\n    return P.lines().count()\n")
    line = f"{shlex.join(COMMAND)} run count.py:count {ending}"
    done = subprocess.run(["sh", "-c", line], capture_output=True, text=True)
    assert done.returncode in ([1, 2] if status is None else [status])
    assert done.stdout == out and err in done.stderr
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr


def test_importing_and_help_load_nothing_heavy():
    code = "import rlmc.cli.main, rlmc.cli.run, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "rlmc.cli.run" in loaded
    assert not {"dspy", "litellm", "numpy", "networkx", "pydantic"} & set(loaded.split())


def test_each_of_several_outputs_gets_a_file(rlmc):
    Path("two.py").write_text("def two(P): return {'all': P.lines(), 'a/b': P.lines().limit(1)}")
    status, out, _ = rlmc("run", "two.py:two", "in.txt", "--out", "o.jsonl", "--json")
    written = [{"file": "o.all.jsonl", "rows": 2}, {"file": "o.a%2Fb.jsonl", "rows": 1}]
    assert (status, json.loads(out)["out"]) == (0, written)
    assert [len(Path(each["file"]).read_text().splitlines()) for each in written] == [2, 1]


def test_a_failed_line_is_named_by_its_place(rlmc):
    Path("n.py").write_text("def n(P): return P.lines().parse('o{rest}')")
    status, _, said = rlmc("run", "n.py:n", "in.txt")
    assert status == 3 and 'in.txt:2 "three"' in said and "rerun" not in said
