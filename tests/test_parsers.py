"""The parsers of replies, templates and expressions, on anything at all.

RLMC_FUZZ_SECONDS=600 keeps each property going that long, on new random inputs.
"""

import contextlib
import os
import re
import time
from datetime import date
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlmc
from rlmc.ir.patterns import LinePattern
from rlmc.ir.terms import term
from rlmc.lang.expressions import read_expression
from rlmc.lang.tasks import make_task
from rlmc.models import replies
from rlmc.models.exchange import Reply
from rlmc.models.thoughts import without_thoughts
from rlmc.planner.encoders import ROW_ERRORS

OPTIONS = {"yes": True, "no": False}
SCHEMA = {
    "n": int,
    "x": float,
    "s": str,
    "b": bool,
    "d": date,
    "l": list[int],
    "r": dict,
    "a": object,
}
SCHEMA["k"] = Literal["p", "q"]
ROWS = [
    {
        "n": 0,
        "x": 2.5,
        "s": "a1",
        "b": True,
        "d": date(2024, 1, 2),
        "l": [1],
        "r": {},
        "a": 1,
        "k": "p",
    },
    {
        "n": -3,
        "x": 0.0,
        "s": "",
        "b": False,
        "d": date.max,
        "l": [],
        "r": {"n": []},
        "a": "t",
        "k": "q",
    },
    dict.fromkeys(SCHEMA),
]


def fuzzed(*strategies):
    def decorate(check):
        def test():
            seconds = float(os.environ.get("RLMC_FUZZ_SECONDS", 0))
            deadline = time.monotonic() + seconds
            settings(max_examples=200)(given(*strategies)(lambda data: check(data)))()
            while time.monotonic() < deadline:
                fresh = settings(max_examples=2000, derandomize=False)
                fresh(given(*strategies)(lambda data: check(data)))()

        return test

    return decorate


def yes_or_no(word):
    return replies.choice(word, OPTIONS)


def readable(reading):
    return {at: said for at, said in reading.items() if not isinstance(said, ValueError)}


def soup(*words):
    return st.lists(st.sampled_from(words) | st.text(max_size=3), max_size=14).map("".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 yes\n2 no", {0: True, 1: False}),
        ("```\n2: No.\r\n**1.** YES\n```", {0: True, 1: False}),
        ("- 1) `yes`\n2 - no", {0: True, 1: False}),
        ("1 yes\n1 or rather\n2 no", {1: False}),
        ("2 no", {1: False}),
        ("1 yes\n2 no\n40 were seen", {0: True, 1: False}),
        ("1 yes, I think\n2 not really", {}),
        ("yes\nno", {}),
    ],
)
def test_numbered_lines(text, expected):
    assert readable(replies.numbered(Reply(text), 2, yes_or_no)) == expected


@pytest.mark.parametrize("ids", ["1", "01", "23", "012", "123", "112", "11", "129"])
def test_ids_that_show_a_slip(ids):
    with pytest.raises(replies.RowIdsSlipped):
        replies.numbered(Reply("\n".join(f"{id} yes" for id in ids)), 2, yes_or_no)


@pytest.mark.parametrize(
    ("text", "expected"), [("1.5", 1.5), ("1", 1), ("1 -5", -5), ("1. 5.", 5), ("1 - 5", None)]
)
def test_one_number(text, expected):
    assert readable(replies.numbered(Reply(text), 1, replies.number)).get(0) == expected


def test_what_was_cut_off_is_dropped():
    assert replies.numbered(Reply("1 10\n2 1", cut_off=True), 2, replies.number) == {0: 10}
    assert replies.json_rows('{"rows":[{"id":1,"a":"}"},{"id":2,"a":"par') == [{"id": 1, "a": "}"}]


@fuzzed(
    soup(
        *("1", "2", "3", " ", " ", "\n", "yes", "no", ".", ":", "L1", "R2", "none", "e9", "-", "*"),
        *('{"rows":[', '{"id":1', ',"a":', "}", "]", "[", '"', "NaN", "<think>", "</think>", "```"),
    )
)
def test_any_reply(text):
    for cut_off in (False, True):
        reply = Reply(without_thoughts(text), cut_off=cut_off)
        with contextlib.suppress(replies.RowIdsSlipped):
            for position, answer in readable(replies.numbered(reply, 2, yes_or_no)).items():
                assert str(position + 1) in text and ("yes" if answer else "no") in text.casefold()
        with contextlib.suppress(replies.RowIdsSlipped):
            assert set(replies.numbered(reply, 1, replies.number)) <= {0}
        with contextlib.suppress(replies.RowIdsSlipped):
            partners = replies.numbered(reply, 1, lambda word: replies.partners(word, 2), left=True)
            assert readable(partners).get(0, set()) <= {0, 1}
    assert all(isinstance(row, dict) for row in replies.json_rows(text))
    with contextlib.suppress(ValueError):
        assert isinstance(replies.json_object(text), dict)


@fuzzed(
    soup(
        "{", "}", "{{", "}}", "{a}", "{n}", "{d:", "%Y", "%d}", "%", "%b", ":", " ", "{}", "(", "\\"
    )
)
def test_any_template(text):
    with contextlib.suppress(rlmc.Refused):
        assert make_task("filter", text, {"keep": bool}, {"n": 1}).inputs
    for types in ({}, {"n": int}, {"d": date}):
        try:
            pattern = LinePattern(text, types)
        except rlmc.Refused:
            continue
        for line in (text, "", "12 2024 Jan"):
            with contextlib.suppress(ValueError):
                assert pattern.read(line).keys() == pattern.schema.keys()
    literal = text.replace("{", "{{").replace("}", "}}")
    assert make_task("filter", literal + "? {a}", {}, {}).instruction == f"{text}?".strip()


@given(st.lists(st.sampled_from(["{}", "{n}", "a", "ab", "1", "-"])), st.text("ab1-", max_size=9))
def test_a_pattern_reads_as_the_plain_regex_does(pieces, line):
    pattern, plain, types = "{first}", "(.*?)", {}
    for at, piece in enumerate(pieces):
        pattern += f"{{f{at}}}" if piece in ("{}", "{n}") else piece
        plain += {"{}": "(.*?)", "{n}": r"(-?\d+)"}.get(piece, piece)
        types |= {f"f{at}": int} if piece == "{n}" else {}
    reader = LinePattern(pattern, types)
    if match := re.fullmatch(plain, line):
        expected = [
            cast(text) for cast, text in zip(reader.schema.values(), match.groups(), strict=True)
        ]
        assert list(reader.read(line).values()) == expected
    else:
        with pytest.raises(ValueError, match="does not match"):
            reader.read(line)


def test_a_long_line_that_misses_a_pattern_of_many_fields_simply_fails():
    pattern = " ".join(f"{{f{n}}}" for n in range(20)) + " RAS {part} FATAL {message}"
    result = rlmc.run(lambda P: P.lines().parse(pattern), "word RAS " * 200)
    assert "does not match" in result.failures[0].error


ATOMS = [*SCHEMA, "r.n", "d.year", "0", "-1", "2.5", "10**30", "''", "'p'", "'('", "'2024-01-01'"]
ATOMS += ["None", "True", "[]", "[1, 'p']"]
SIGNS = "+ - * / // % ** == != < >= in and or is"
CALLS = {
    "A": "len abs round int float str bool date days max lower split weekday",
    "A, B": "min coalesce round strip startswith matches extract date datetime strftime join count",
    "A, B, C": "sub replace extract split date",
}
FORMS = ["(not A)", "(-A)", "A[B]", "A[B:C]", "[A, B]", "(A if B else C)", "(A).n", "f'{n}' + A"]
FORMS += [f"(A {sign} B)" for sign in SIGNS.split()]
FORMS += [f"{name}({slots})" for slots, names in CALLS.items() for name in names.split()]


def tree(dice, depth=3):
    if not depth or dice.random() < 0.4:
        return dice.choice(ATOMS)
    return re.sub("[ABC]", lambda _: tree(dice, depth - 1), dice.choice(FORMS))


TREES = st.randoms(use_true_random=True).map(tree)


@fuzzed(
    TREES | soup("n", "s", "(", ")", ".", "'", "[", "]", " if ", "lambda", "*", ",", "\n", "\\")
)
def test_any_expression(text):
    check_expression(text)


@pytest.mark.parametrize(
    "text",
    [
        "a.n",
        "l in r",
        "startswith(k, l)",
        "matches(s, str('('))",
        "sub(a, a, r.n)",
        "date(s, '%d%d' + s)",
    ],
)
def test_expressions_that_fuzzing_found(text):
    check_expression(text)


def check_expression(text):
    try:
        found = term(read_expression(text, {}), SCHEMA)
    except rlmc.Refused:
        return
    assert str(found.expr)
    for row in ROWS:
        try:
            found.evaluate(row)
        except ROW_ERRORS:
            assert not found.total, "the planner would move an expression that can fail"
