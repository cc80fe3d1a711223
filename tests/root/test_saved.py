"""A .rlm file holds the code that gave the answer, and runs again with no root model."""

import json

import pytest

import rlmc
from rlmc.cli.main import main

ODD = {"Odd?": lambda text: "yes" if int(text.split()[-1]) % 2 else "no"}
HEADER = "# rlmc program, format 1\n"


def test_only_the_code_that_led_to_the_answer_is_kept(scripted, tmp_path):
    models = scripted(
        "first = P[:20]\nprint(list(map(lambda c: c, first)), rlm('Odd? 5'))",
        "# One number a line.\nlines = P.splitlines()\nlines.nothing()\nlines = []",
        "def odd(line):\n    return rlm(cue + line) == 'yes'\ncue = 'Odd? '",
        "kept = []\nsame = kept\nfor line in lines:\n    if odd(line):\n        same.append(line)",
        "print(kept[2]); Final = kept",
        rules=ODD,
    )
    path = tmp_path / "odd.rlm"
    assert models.ask("1\n2\n3\n5", question="Which?\nAll.", save=path).value == ["1", "3", "5"]
    text = path.read_text()
    assert text.startswith(f"{HEADER}# Question: Which?\n# All.\n\n# One number a line.\nlines =")
    assert "first" not in text and "print" not in text and "nothing" not in text
    again = rlmc.rerun(path, "7\n8", model=models.model())
    assert (again.value, len(models.turns), again.details["turns"]) == (["7"], 5, 0)


@pytest.mark.parametrize(
    ("turns", "note"),
    [
        (
            ["seen = []\nseen.extend(P.split())\nprint(seen)", "Final = 'two'"],
            "does not read its input",
        ),
        (
            ["n = []\nfor w in P.split():\n    n.append(w[4])", "Final = [n, P]"],
            "a statement that failed",
        ),
        (["n = P.split()\n[n.pop() for _ in P]", "Final = n"], "may have changed n"),
        (["n = [P]\ndef f():\n    n.pop()\n    1 / 0\nf()", "Final = n"], "may have changed n"),
        (["print(P)"], "incomplete"),
    ],
)
def test_the_user_is_told_when_the_program_will_not_do(scripted, tmp_path, turns, note):
    result = scripted(*turns).ask(save=tmp_path / "a.rlm", max_iterations=2)
    assert note in result.notes[-1]
    assert (tmp_path / "a.rlm").exists() == result.complete


@pytest.mark.parametrize(
    "turns",
    [
        ["def go():\n    global Final\n    Final = len(P)", "go()"],
        ["out = []\ndef a(x):\n    b(x)\ndef b(x):\n    out.append(x)", "a(P)", "Final = out"],
        ["words = iter(P.split())\nprint(next(words))", "Final = list(words)"],
        ["from heapq import heappush\nh = []\nheappush(h, P)", "Final = h"],
        ["rows = [{'t': P}]\nfor row in rows:\n    row['n'] = 1", "Final = rows"],
        ["words = P.split(); print(words[9])", "Final = words"],
        ["n = len(P)\n@unknown\ndef f():\n    pass", "Final = n"],
        ["def go():\n    global n\n    n = len(P)", "go()", "Final = n"],
        ["n = 1", "for w in P.split():\n    if not w:\n        n = 2\n    Final = n"],
        ["w = 1", "for w in P.split()[:0]:\n    pass", "Final = w"],
        ["k = 2", "def f(n=k):\n    k = n\n    return k", "Final = [f(), P]"],
        ["n = 1", "x = (n := 2) if not P else 3", "Final = [n, x]"],
        ["k = 2\nways = {'a': lambda s: s * k}", "k = 3", "Final = ways['a'](P)"],
        ["rest = iter(P.split())\nfor word in rest:\n    break", "Final = list(rest)"],
        ["d = defaultdict(int)\nd[P] += 1\nprint(d['z'])", "Final = len(d)"],
        ["xs = [P]\ndef add(to):\n    to.append(1)\nput = add", "put(xs)", "Final = xs"],
        [
            "class Bag:\n    def put(self, x):\n        self.x = x\nbag = Bag()",
            "bag.put(P)",
            "Final = bag.x",
        ],
        ["n = 1", "n = 2\nwhile True:\n    pass", "if not P:\n    n = 3", "Final = [n, P]"],
    ],
)
def test_the_saved_program_gives_the_same_answer(scripted, tmp_path, turns):
    result = scripted(*turns).ask("a b c", save=tmp_path / "a.rlm", turn_seconds=0.3)
    assert rlmc.rerun(tmp_path / "a.rlm", "a b c").value == result.value
    assert not result.notes


def test_a_rerun_keeps_to_its_budget(scripted, tmp_path):
    (path := tmp_path / "a.rlm").write_text(
        f"{HEADER}Final = [rlm(f'Odd? {{n}}') for n in range(99)]"
    )
    models = scripted(rules=ODD)
    assert (
        rlmc.rerun(path, "", model=models.model(), budget=rlmc.Budget(calls=2)).stopped == "calls"
    )
    assert len(models.calls) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_runs_a_file_as_editors_save_it(tmp_path, capsys, encoding):
    text = f"{HEADER}Final = 'é' + P.strip()\n".replace("\n", "\r\n")
    (tmp_path / "a.rlm").write_bytes(text.encode(encoding))
    (tmp_path / "in.txt").write_text("x")
    assert main(["run", str(tmp_path / "a.rlm"), str(tmp_path / "in.txt"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["value"] == "éx"


@pytest.mark.parametrize("command", ["run", "explain"])
@pytest.mark.parametrize("name", ["a.rlm", "a.RLM", "a.rlm:main"])
def test_a_file_never_runs_outside_the_sandbox(tmp_path, command, name):
    made, path = tmp_path / "made", tmp_path / name.partition(":")[0]
    path.write_text(f"{HEADER}open({str(made)!r}, 'w').close()")
    assert main([command, str(tmp_path / name), str(path)]) == 2
    assert not made.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Final = 1", "must start with"),
        ("# rlmc program, format 2\nFinal = 1", "Upgrade"),
        (f"{HEADER}\nFinal = nothing", "Line 3: Final = nothing"),
        (f"{HEADER}x = 1", "did not assign Final"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "a.rlm").write_text(text)
    with pytest.raises(rlmc.Refused, match=cause):
        rlmc.rerun(tmp_path / "a.rlm", "")


@pytest.mark.parametrize(
    ("answer", "out", "files"),
    [
        ("P.lines().select('text')", "o.csv", {"o.csv": "text\na\nb\n"}),
        ("[{'a': 1}, {'b': 2}]", "o.csv", {"o.csv": "a,b\n1,\n,2\n"}),
        ("P.split()", "o.jsonl", {"o.jsonl": '{"value":"a"}\n{"value":"b"}\n'}),
        ("3", "o.json", {"o.json": "3\n"}),
        ("P", "o.md", {"o.md": "a\nb\n"}),
        ("{'x': [{'n': 1}], 'y': []}", "o.jsonl", {"o.x.jsonl": '{"n":1}\n', "o.y.jsonl": ""}),
    ],
)
def test_the_answer_can_go_to_a_file(tmp_path, command, answer, out, files):
    (tmp_path / "a.rlm").write_text(f"{HEADER}Final = {answer}")
    (tmp_path / "in.txt").write_text("a\nb")
    words = "run", tmp_path / "a.rlm", tmp_path / "in.txt", "--out"
    assert command(*words, tmp_path / out)[:2] == (0, "")
    assert {path.name: path.read_text() for path in tmp_path.glob("o.*")} == files


def test_out_is_checked_first_and_a_stopped_answer_is_marked(scripted, tmp_path, command):
    code = "try:\n    Final = [rlm('Odd? 1')]\n    rlm('Odd? 2')\nexcept SystemExit:\n    pass"
    (tmp_path / "a.rlm").write_text(f"{HEADER}{code}")
    models = scripted(rules=ODD)
    words = "run", *[tmp_path / "a.rlm"] * 2, *models.flags(), "--max-calls", 1
    assert command(*words, "--out", tmp_path / "no/o.csv")[0] == 2 and not models.calls
    assert command(*words, "--out", tmp_path / "o.csv")[0] == 3
    written = {path.name: path.read_text() for path in tmp_path.glob("o.*")}
    assert written == {"o.partial.csv": "value\nyes\n"}


def test_the_answer_can_be_piped(tmp_path, command):
    (tmp_path / "a.rlm").write_text(f"{HEADER}Final = [1]")
    assert command("run", *[tmp_path / "a.rlm"] * 2, "--out", "-")[:2] == (0, '{"value":1}\n')


def test_a_saved_program_takes_no_type(tmp_path):
    (saved := tmp_path / "one.rlm").write_text("# rlmc program, format 1\nFinal = 1")
    with pytest.raises(rlmc.Refused, match="returns goes with ask"):
        rlmc.rerun(saved, "text", returns=int)


@pytest.mark.parametrize(
    "last",
    [
        "Final = []\nfor r in P.split():\n    if r:\n        n = len(r)\n        Final.append(n)",
        "def f(text):\n    rows = text.split()\n    return [len(r) for r in rows]\nFinal = f(P)",
    ],
)
def test_a_trial_is_not_kept_for_a_name_that_is_used_again(scripted, tmp_path, last):
    trial = "rows = [rlm('Odd? 5')]\nfor r in rows:\n    n = r\n    print(n)"
    scripted(trial, last, rules=ODD).ask("a bb", save=tmp_path / "a.rlm")
    assert "Odd?" not in (tmp_path / "a.rlm").read_text()
    assert rlmc.rerun(tmp_path / "a.rlm", "ccc").value == [3]
