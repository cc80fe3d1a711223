"""Everyday Python works in the sandbox, and nothing gets out of it."""

import pytest

from tests.root.harness import final, in_cpython, run_turns

TEXT = "Call me Ishmael.\nThe Whale, the whale!\n\nOn 2021-03-04 the café closed.\n"
EVERYDAY = [
    "Final = [len(P), P[5:7], P.splitlines(), P.count('whale'), 'café' in P, P.find('On')]",
    "import re\n"
    "Final = [P[max(0, m.start() - 5):m.end() + 5] for m in re.finditer('whale', P, re.I)]",
    "import re\nFinal = re.compile(r'(?P<y>\\d{4})').search(P).group('y')",
    "import re\nFinal = re.findall(r'\\d+  - \\d+  # two numbers', P, re.X | re.UNICODE)",
    "import re\nFinal = [re.sub(r'\\d+', lambda m: str(int(m[0]) + 1), P, count=2),"
    " re.subn('e', 'E', P)]",
    "import re\nFinal = re.compile('(w)hale').sub(r'\\1', P)",
    "import re\nFinal = next(re.finditer('the', P)).start()",
    "d = {'a': 2, 'b': 5}\nFinal = [max(d, key=d.get), sorted(d, key=d.__getitem__, reverse=True)]",
    "Final = [sorted(P.split(), key=str.lower), list(map(str.strip, P.split(',')))]",
    "d, xs, t = {1: 2, 3: 4}, [1, 2, 3, 4], 0\ndel d[1], xs[0], xs[-1:], t\nFinal = [d, xs]",
    "g = (w for w in P.split() if w.islower())\nFinal = [next(g), next(g), list(g), next(g, 0)]",
    "def parts(xs):\n    yield 0\n    yield from xs\n    return\nFinal = list(parts('ab'))",
    "from datetime import datetime, timedelta\nd = datetime.strptime('Mar 04, 2021', '%b %d, %Y')\n"
    "Final = [d.date() + timedelta(30), d.isocalendar().week, str(datetime.utcfromtimestamp(9))]",
    "from datetime import date\nFinal = list(map(date.fromisoformat, ['2020-01-02']))",
    "from collections import Counter, OrderedDict\nFinal = OrderedDict(Counter(P).most_common(3))",
    "import heapq\nfrom operator import itemgetter\nh = [5, 1, 3]\nheapq.heapify(h)\n"
    "heapq.heappush(h, 2)\n"
    "Final = [heapq.heappop(h), heapq.nlargest(2, enumerate(h), key=itemgetter(1))[0][1]]",
    "import string, textwrap\nFinal = [P.strip(string.whitespace), string.punctuation,"
    " textwrap.shorten(P, 30), textwrap.wrap(P, 20), textwrap.dedent('  a\\n   b')]",
    "from typing import Final\nFinal = f\"{', '.join(w for w in P.split()[:2])!r:>20}\"",
    "list, type, str, iter_, max = 1, 2, 3, 4, 5\nFinal = [rlm(w) for w in P.split()[:3]]",
    "import re\nFinal = [re.findall(r'(\\w+)\\.$', P), re.findall(r'\\.$', P, re.M)]",
    "import re\nfound = re.finditer('e', P)\nFinal = [next(found).start(), next(found).start()]",
    "Final = [P.translate(str.maketrans('ab', 'ba', '.,')), sorted(set.union(*[{1}, {2}]))]",
    r"import re; Final = [re.sub(r'(\d+)', r'\1st\t\\n$1\0', P), re.compile(' ').sub(r'\n', P)]",
    "from re import findall, sub\nend = r'[$.]+(?:,|$)'\n"
    "Final = [findall(end, P), findall(f'{end}|x', P), sub('e', lambda m: 'E', P)]",
    "from datetime import datetime\nfor form in ['%m/%d/%Y', '%m/%d/%y']:\n    try:\n"
    "        Final = datetime.strptime('01/02/21', form)\n        break\n"
    "    except ValueError:\n        pass",
    "class Row:\n    title = 'a'\nFinal = dict(key=Row.title)",
    "str, set = P, {1}\nset.add(2)\nFinal = [str.split(' '), {*set} == {1, 2}]",
    "import re\nif any((m := re.search(p, P)) for p in ['x', 'W..', 'C..']):\n    Final = m[0]",
    "x = ['1', '0', 'a']\nFinal = [any(int(x) for x in x), all(int(c) for w in x for c in w),"
    " all(w for w in x), next(n for w in x if (n := int(w))), any(w for w in [])]",
    "rest = iter(P.split())\nFinal = [next(w for w in rest if w == 'The'), list(rest)]",
    "xs = [1, 2, 3]\nfor i, x in enumerate(xs, start=1):\n    if i < 3:\n        xs[i] += x\n"
    "Final = xs",
    "rest = iter(P)\nfor n, c in zip(range(99), rest):\n    if c == '!':\n        break\n"
    "Final = list(rest)",
    "def pairs():\n    part = []\n    for c in P:\n        part.append(c)\n"
    "        if len(part) == 2:\n            yield part\n            part = []\n"
    "Final = list(pairs())",
    "for m in [1]:\n    context = P[:4]\nFinal = context",
    "def size(P):\n    return len(P)\nFinal = size('abc')",
]


@pytest.mark.parametrize("code", EVERYDAY)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_everyday_python_gives_what_cpython_gives(code):
    assert final(code, P=TEXT) == in_cpython(code, P=TEXT)[0]


def test_a_corpus_is_also_a_list_of_strings():
    assert final("Final = [context, P]", P=["one", "two"]) == [["one", "two"], "one\ntwo"]
    assert final("Final = context", P=[{"id": 1, "text": "a"}]) == ['{"id":1,"text":"a"}']


def test_named_inputs_are_a_dict_of_strings():
    assert final("Final = P['a'] + P['b']", P={"a": "x", "b": "y"}) == "xy"


def test_the_answer_comes_out_as_plain_data():
    code = (
        "from dataclasses import dataclass\n@dataclass\nclass Hit:\n    line: int\n"
        "Final = [Hit(3), {10, 9}, {'k': 1}.keys(), range(2), (x for x in 'a')]"
    )
    assert final(code) == [{"line": 3}, [9, 10], ["k"], [0, 1], ["a"]]


def test_variables_last_and_a_bare_expression_is_shown():
    steps, _ = run_turns("x = 6", "x * 7")
    assert [step.output for step in steps] == ["", "42\n"]


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("x = 1\n\n# why\ny = [\n  x,\n]\nprint(y[3])", "Line 7: print(y[3])\nIndexError"),
        ("def f(:\n  pass", "Line 1: def f(:\nSyntaxError"),
        ("P = P.lower()", "`P` is the input"),
        ("for P in context: pass", "`P` is the input"),
        ("def rlm(prompt): return 'yes'", "`rlm` is the way"),
        ("import numpy", "The modules here include re,"),
        ("from pydantic import BaseModel", "@dataclass"),
        ("llm('hello')", "Use rlm(prompt)"),
        ("final_answer(3)", "Final = value"),
        ("Final(3)", "Final = value"),
        ("Final = len", "not plain data"),
        ("P.lines().filter('x')", "Did you mean 'filter_llm'?"),
        ("P.map_llm('{text}', a=str)", "Start one with P.lines()"),
        ("len(P.lines())", "Call .collect()"),
        ("P.lines().where(lambda row: 1)", "expressions as strings"),
        ("P.lines().limit().collect()", "Write limit(n)"),
        ("P.lines().group_by('text').count().collect()", "followed by .agg"),
        ("P.lines().map_llm('{text}', a=['x']).collect()", "is not a type"),
        ("P.lines().filter_llm('{text}').using(model='openai/dear').collect()", "no model"),
        ("out = []\nout.extend(rlm(f'{x}{out}') for x in 'ab')", "not lazy here"),
        ("query = P.lines()\nquery([1])", "from _rlmc import query"),
        (r"re.sub('(a)', r'\2', P)", "no such group"),
        (r"re.findall(r'\w', P, re.A)", "Write out a class"),
        (r"re.findall(r'\w+!$', P * 50_000)", "Add re.M"),
        ("def f(w):\n    for c in P:\n        w.append(c)\n        yield c, w", "Yield a copy"),
        ("import csv, io", "text.splitlines()"),
        ("from functools import cmp_to_key", "key=lambda"),
        ("from dataclasses import asdict", "from the fields"),
        ("class Bad(Exception):\n    pass", "built-in exception"),
        ("globals()['rows'] = 1", "is a copy"),
        ("OrderedDict(a=1).move_to_end('a')", "d.pop(key)"),
        ("re.search('(?P<w>me)', P).start('w')", "a group's number"),
        ("re.search('me', P).lastgroup", "A match has"),
        ("timedelta(seconds=1.5)", "whole numbers"),
        ("tidy = str.strip", "wrap it in a lambda"),
        ("rlm(3)", "rlm takes a prompt"),
    ],
)
def test_a_mistake_comes_back_with_what_to_write(code, told):
    [step], spender = run_turns(code, P=TEXT)
    assert told in step.error
    assert not step.final and not spender.sent


def test_files_and_the_environment_are_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("MARKER", "marker")
    note, new = tmp_path / "note.txt", tmp_path / "new.txt"
    note.write_text("marker")
    steps, _ = run_turns(
        f"print(open({str(note)!r}).read())",
        f"from pathlib import Path\nPath({str(new)!r}).write_text('x')",
        "import os\nprint(os.getenv('MARKER'))",
        "import socket",
        "print(open('/lib/heapq.py').read())",
    )
    assert all(step.error and not step.output for step in steps)
    assert not new.exists()


@pytest.mark.parametrize("runaway", ["while True:\n    x += 1", "x = [0] * 10**10"])
def test_a_runaway_turn_is_undone(runaway):
    steps, _ = run_turns("x = 1", runaway, "Final = [x, len(P)]", P="abc", seconds=0.3)
    assert "as they were" in steps[1].error
    assert steps[2].final == ([1, 3],)


def test_a_flood_keeps_its_start_and_its_end():
    [step], _ = run_turns("for n in range(100_000):\n    print(n)")
    assert len(step.output) < 8100
    assert step.output.startswith("0\n1\n") and step.output.endswith("99999\n")


def test_an_answer_from_code_that_then_failed_does_not_count():
    steps, _ = run_turns("Final = 1\n1 / 0", "print('again')")
    assert [step.final for step in steps] == [(), ()]


def test_an_input_too_large_to_copy_says_what_to_use(monkeypatch):
    monkeypatch.setattr("rlmc.root.shape.MOST_COPIED", 5)
    turns = [
        "for d in context: pass",
        "re.findall('a', P)",
        "P[:3]",
        "len(P)",
        "P.splitlines()",
        "P",
    ]
    steps, _ = run_turns(*turns, P=[TEXT, TEXT])
    assert all("P.grep(" in step.error for step in steps)


def test_tools_may_be_async_and_may_fail():
    async def double(n):
        return {"twice": 2 * n}

    assert final("Final = double(n=4)", double=double) == {"twice": 8}
    [step], _ = run_turns("double()", double=double)
    assert "double failed with TypeError" in step.error


# Monty's own `sub`, and the offsets of many matches, take time that grows with the square of the
# text. These patterns and matches lack them, so any use of one is an error.
WITHOUT_SLOW_METHODS = """
class Match:
    def __init__(self, match):
        self.match = match
    def group(self, *name):
        return self.match.group(*name)
    def groups(self):
        return self.match.groups()

class Pattern:
    def __init__(self, pattern, flags):
        self.pattern = real(pattern, flags)
        made.append(pattern)
    def finditer(self, text):
        return [Match(match) for match in self.pattern.finditer(text)]
    def split(self, text, count):
        return self.pattern.split(text, count)

real, made = re.compile, []
re.compile = Pattern
"""
REWRITING = r"import re; Final = [re.sub(r'\s+', ' ', P), re.sub(r'(\w)(h)?', r'\2', P, count=9)]"


def test_a_book_can_be_rewritten_by_pattern_in_one_turn():
    book = TEXT * 20_000
    assert final(REWRITING, P=book) == in_cpython(REWRITING, P=book)[0]


def test_rewriting_a_long_text_uses_no_method_that_takes_quadratic_time():
    text = TEXT * 200
    steps, _ = run_turns(WITHOUT_SLOW_METHODS, REWRITING, "Final = len(made)", P=text)
    assert [step.error for step in steps] == [None] * 3
    assert steps[1].final == (in_cpython(REWRITING, P=text)[0],) and steps[2].final == (2,)
