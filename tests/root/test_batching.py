"""Loops that call rlm() go out in waves, and mean what they mean in CPython."""

import textwrap

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.root.harness import in_cpython, run_turns

START = """
out, tally, seen, last, n = [], {}, set(), "a", 0
def judge(text):
    return rlm("judge " + text)
def noted(text):
    out.append(text)
    return rlm(f"{len(out)} {text}")
"""
END = "\nFinal = [out, tally, sorted(seen), last, n]"
TEXTS = st.sampled_from(["x", "x + last", "f'{x} {n}'", "x.upper()", "x + str(len(out))", "'same'"])
CALLS = st.builds("{}({})".format, st.sampled_from(["rlm", "rlm", "judge", "noted"]), TEXTS)
TESTS = st.one_of(
    st.sampled_from(["last == 'a'", "x not in seen", "n % 3 == 0", "len(out) > 12", "'1' in x"]),
    CALLS.map("{} == 'b'".format),
)
ACTIONS = [
    "out.append({})",
    "last = {}",
    "tally[x] = {}",
    "seen.add({})",
    "print(n, {})",
    "out.append([{} for x in [x, 'y'] if x != 'w2'])",
    "out.append({{x: {} for x in [x, 'z']}})",
    "out.append(any({} == 'a' for x in [x, 'p', 'q']))",
    "out.append(next((x for x in [x, 'p', 'q'] if {} == 'c'), None))",
    "out.append([r for x in [x, 'k'] if (r := {}) != 'a'])",
    "out.append(sorted([x, 'm', 'n'], key=lambda x: {}))",
    "out.extend(list(map(lambda x: {}, [x, 'v'])))",
    "out.append(rlm(x + {}))",
]
SIMPLE = st.one_of(
    st.builds(str.format, st.sampled_from(ACTIONS), CALLS),
    st.sampled_from(["n += 1", "seen.add(x)", "out.append(x)"]),
    st.builds("if {}:\n    {}".format, TESTS, st.sampled_from(["continue", "break"])),
)
SHAPES = [
    "if {test}:\n{0}\nelse:\n{1}",
    "for x in [x + '1', x + '2']:\n{0}\nelse:\n    n += 1",
    "try:\n{0}\nexcept:\n{1}",
    "try:\n{0}\nexcept Exception:\n    n -= 1\nfinally:\n    n += 2",
    "for _ in range(2):\n{0}",
]


def block(statements):
    return st.lists(statements, min_size=1, max_size=3).map(
        lambda lines: textwrap.indent("\n".join(lines), "    ")
    )


def compound(inner):
    return st.builds(str.format, st.sampled_from(SHAPES), block(inner), block(inner), test=TESTS)


HEADS = ["for x in xs:", "for i, x in enumerate(xs):", "while xs:\n    x = xs.pop()"]
LOOPS = st.builds(
    "{}\n{}".format, st.sampled_from(HEADS), block(st.recursive(SIMPLE, compound, max_leaves=5))
)
ITEMS = st.builds(
    lambda size, kinds, bad: ["bad!" if at == bad else f"w{at % kinds}" for at in range(size)],
    st.sampled_from([25, 12, 3, 0]),
    st.sampled_from([100, 7]),
    st.sampled_from([None, None, 2, 10]),
)


def same_as_cpython(code):
    value, printed, error, asked = in_cpython(code)
    [step], spender = run_turns(code)
    assert step.output == printed or "left out" in step.output
    assert error in step.error if error else step.final == (value,), step.error
    assert len(spender.sent) == len(set(spender.sent)), "a prompt was paid for twice"
    assert set(asked) <= set(spender.sent)
    return set(asked), spender


@settings(max_examples=100, phases=[Phase.generate])
@given(ITEMS, LOOPS)
def test_generated_loops_mean_what_they_do_in_cpython(items, loop):
    same_as_cpython(f"xs = {items}{START}{loop}{END}")


XS = "xs = [f'w{n}' for n in range(300)]"


@pytest.mark.parametrize(
    "loop",
    [
        "for x in xs:\n    out.append(rlm(x))",
        "for x in xs:\n    last = rlm(x)\n    tally[last] = tally.get(last, 0) + 1",
        "for x in xs:\n    n += 1\n    out.append(judge(f'{n} {x}'))",
        "for x in xs:\n    if x not in tally:\n        tally[x] = rlm(x)",
        "for x in xs:\n    if rlm(x) == 'a':\n        n += 1",
        "for x in xs:\n    try:\n        out.append(rlm(x).strip())\n    except:\n        n += 1",
        "for x in xs:\n    last = rlm(x)\n    if last == 'a':\n        out.append(rlm(last + x))",
        "for x in xs[:30]:\n    part = [rlm(x + y) for y in xs[:9]]\n"
        "    out.append(rlm(x + str(part)))",
        "for x in xs[:30]:\n    for y in xs[:10]:\n        out.append(rlm(x + y))",
        "out = [rlm(x + y) for x in xs[:30] for y in xs[:10]]",
        "out = [r for x in xs if (r := rlm(x)) != 'a']",
        "tally = {x: judge(x) for x in xs}",
        "n = sum(rlm(x) == 'a' for x in xs)",
        "out = list(map(judge, xs))",
        "out = list(filter(lambda x: rlm(x) == 'a', xs))",
        "last = max(xs, key=judge)",
        "out = xs\nxs.sort(key=judge, reverse=True)",
        "for i, x in enumerate(xs):\n    xs[i] = rlm(x)\nout = xs",
        "def all_of(items):\n    for x in items:\n        yield rlm(x)\nout = list(all_of(xs))",
    ],
)
def test_independent_calls_go_in_a_few_waves_with_no_waste(loop):
    asked, spender = same_as_cpython(f"{XS}{START}{loop}{END}")
    assert len(spender.waves) <= 10
    assert set(spender.sent) == asked


@pytest.mark.parametrize(
    "loop",
    [
        "for x in xs[:30]:\n    last = rlm(last + x)",
        "for x in xs:\n    if rlm(x) == 'c':\n        break",
        "for x in xs:\n    if len(out) < 3:\n        out.append(rlm(x))",
        "for x in xs[:30]:\n    out.append(rlm(f'{n} {x}'))\n    n += 1",
        "n = any(rlm(x) == 'c' for x in xs)",
        "n = all(rlm(x) != 'c' for x in xs)",
        "n = any((last := rlm(x)) == 'c' for x in xs)",
        "last = next(x for x in xs if rlm(x) == 'c')",
        "def f():\n    for x in xs:\n        if rlm(x) == 'c':\n            return x\nlast = f()",
    ],
)
def test_calls_that_depend_on_earlier_ones_are_not_guessed(loop):
    asked, spender = same_as_cpython(f"{XS}{START}{loop}{END}")
    assert set(spender.sent) == asked


def test_a_hidden_dependence_wastes_one_small_wave():
    chain = "def step(x):\n    global last\n    last += rlm(last + x)\n"
    chain += "for x in xs[:60]:\n    step(x)"
    asked, spender = same_as_cpython(f"{XS}{START}{chain}{END}")
    assert len(set(spender.sent) - asked) <= 7


def test_a_loop_that_fails_at_once_pays_for_one_wave_and_the_mended_one_reuses_it():
    loop = "Final = [{}(rlm(x)) for x in xs]"
    (broken, mended), spender = run_turns(f"{XS}\n{loop.format('int')}", loop.format("str"))
    assert "ValueError" in broken.error and len(mended.final[0]) == 300
    assert len(spender.waves[0]) == 8 and len(spender.sent) == 300


def test_a_function_from_an_earlier_turn_is_batched():
    _, spender = run_turns(XS + START, "out = [judge(x) for x in xs]")
    assert len(spender.waves) <= 5


def test_the_copy_that_runs_ahead_never_calls_a_tool():
    noted = []
    run_turns(f"{XS}\nfor x in xs[:20]:\n    note(x)\n    rlm(x)", note=noted.append)
    assert noted == [f"w{n}" for n in range(20)]


def test_retrying_one_prompt_for_ever_is_ended():
    [step], spender = run_turns("while rlm('x') != 'never':\n    pass")
    assert "samples=" in step.error and spender.sent == ["x"]
