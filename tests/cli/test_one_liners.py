"""-e, --out - and what --json prints when there is no result."""

import json
import os
import subprocess
import sys

import pytest

from tests.provider import Provider, Reject

SIZES = 'P.lines().map_llm("Size? {text}", size=int).select("size")'


@pytest.fixture(autouse=True)
def files(save):
    save("in.txt", "one\nthree\n")
    save("more.txt", "seventeen\n")


def test_an_expression_runs_and_is_explained(command):
    with Provider({"Size?": len}) as provider:
        _, out, _ = command("explain", "-e", SIZES, "in.txt", *provider.flags(), "--json")
        assert json.loads(out)["estimate"]["calls"] == 1 and not provider.calls
        status, out, _ = command(
            "run", "in.txt", "-e", SIZES, "more.txt", *provider.flags(), "--json"
        )
    assert (status, json.loads(out)["value"]) == (0, [{"size": 3}, {"size": 5}, {"size": 9}])


def test_the_names_in_scope(command):
    expression = """
        P.lines()  # a chain may span lines
        .where("len(text) > least").where(lambda row: row["text"] != word)
        .map_llm("Kind? {text}", a=Literal["x"], b=rlmc.Labels(["y"])).select("text", "a", "b")"""
    params = ["--param", "least=3", "--param", "word=three"]
    with Provider({"Kind?": {"a": "x", "b": "y"}}) as provider:
        words = ["in.txt", "more.txt", *params, *provider.flags(), "--out", "-"]
        _, out, _ = command("run", "-e", expression, *words)
    assert json.loads(out) == {"text": "seventeen", "a": "x", "b": "y"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-e", "P.lines(", "in.txt"], "single quotes"),
        (["-e", "x = 1", "in.txt"], "SyntaxError"),
        (["-e", " ", "in.txt"], "is empty"),
        (["-e", "P.line()", "in.txt"], "-e:1: AttributeError: There is no operator 'line'"),
        (["-e", "P.lines().where('txt')", "in.txt"], "-e:1: There is no column 'txt'"),
        (["-e", "3", "in.txt"], "returns a query"),
        (["-e", "P.lines()", "in.txt", "--param", "a b=1"], "cannot be called"),
        (["-e", "P.lines()", "absent.txt"], "absent.txt"),
        (["-e", "P.lines()", "in.txt", "--out", "-"], "both write"),
        (["in.txt"], "Give a program"),
    ],
)
def test_a_refusal_is_json_under_json(command, words, message):
    status, out, err = command("run", *words, "--json")
    printed = json.loads(out)
    assert (status, printed["complete"], printed["refused"]) == (2, False, True)
    assert message in printed["error"] and message in err


def test_a_flag_that_does_not_exist_is_json_too(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        command("run", "-e", "P.lines()", "in.txt", "--json", "--pakc", "3")
    assert "--pakc" in json.loads(capsys.readouterr().out)["error"]


def test_a_pipe_gets_the_answered_rows_and_the_status_says_that_some_failed(command):
    def refuse(call):
        if "one" in call.rows:
            raise Reject(400, "content_policy_violation")

    with Provider({"Size?": len}, refuse) as provider:
        status, out, err = command("run", "-e", SIZES, "in.txt", *provider.flags(), "--out", "-")
    assert (status, out) == (3, '{"size":5}\n') and "INCOMPLETE" in err


def test_text_in_a_pipe_is_unchanged_and_cannot_drive_a_terminal(command, save):
    text = "é \x1b[2J \x9b \u202e"
    rows = save("odd.jsonl", json.dumps({"text": text}))
    _, out, _ = command("run", "-e", "P.rows()", rows, "--out", "-")
    assert json.loads(out) == {"text": text} and out.strip().isprintable()


def test_several_outputs_cannot_share_a_pipe(command):
    status, out, err = command("run", "-e", "dict(a=P.lines())", "in.txt", "--out", "-")
    assert (status, out) == (2, "") and "one query" in err


@pytest.mark.skipif(os.name != "posix", reason="closes a pipe")
def test_a_reader_that_leaves_stops_the_spending():
    main = "import sys, rlmc.cli.main as cli; sys.exit(cli.main())"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with Provider({"Size?": len}) as provider:
        words = ["run", "-e", SIZES, "-", "--out", "-", *provider.flags()]
        process = subprocess.Popen([sys.executable, "-c", main, *words], text=True, **pipes)
        process.stdout.close()
        process.stdout = None
        _, err = process.communicate("".join(f"row {n}\n" for n in range(20_000)))
    assert (process.returncode, err) == (1, "") and 0 < len(provider.calls) < 40
