"""Code that was written for other libraries' REPLs."""

import pytest

import rlmc
from tests.root.harness import final, oracle, run_turns


@pytest.mark.parametrize(
    ("code", "answer"),
    [
        ("FINAL([1])\nFINAL(2)", [1]),
        ("n = 3\nFINAL_VAR('n')", 3),
        ("n = [3]\nFINAL_VAR(n)", [3]),
        ("SUBMIT(answer='a')\n1 / 0", "a"),
        ("SUBMIT(4)", 4),
        ("SUBMIT(a=1, b=2)", {"a": 1, "b": 2}),
        ("def go():\n    try:\n        FINAL(5)\n    except:\n        pass\ngo()\nFINAL(6)", 5),
        ("Final = llm_query('a', model='dear')", oracle("a")),
        ("Final = llm_query_batched(c for c in 'ab')", [oracle("a"), oracle("b")]),
        ("Final = llm_query_batched([])", []),
        (
            "a = 1\nFinal = ['a' in globals(), 'b' in locals(), 'a' in dir()]\nb = 2",
            [True, False, True],
        ),
        ("FINAL = 7\ndef llm_query(x):\n    return x\nFinal = llm_query(FINAL)", 7),
    ],
)
def test_their_names_work(code, answer):
    assert final(code) == answer


def test_variables_of_earlier_turns_are_listed():
    steps, _ = run_turns(
        "a = 1", "def get(k):\n    return globals().get(k)", "b = 2\nFINAL(get('a') + get('b'))"
    )
    assert steps[2].final == (3,)


def test_a_misspelt_variable_is_no_answer():
    [step], _ = run_turns("rows = 1\nFINAL_VAR('row')")
    assert "no variable 'row'" in step.error and not step.final


def test_a_loop_over_llm_query_is_batched():
    _, spender = run_turns("out = []\nfor c in 'abcdef':\n    out.append(llm_query(c))")
    assert spender.waves == [list("abcdef")]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("That settles it.\nFINAL(It was the cook (not Ann).)", "It was the cook (not Ann)."),
        ("FINAL(42)", 42),
        ("FINAL(yes)", "yes"),
        ("FINAL(n)", 3),
        ("FINAL(f'{n} words')", "3 words"),
        ("FINAL_VAR(n)", 3),
        ("```repl\nm = n + 1\n```\nFINAL_VAR(m)", 4),
    ],
)
def test_an_ending_outside_a_block_is_taken(scripted, reply, answer):
    assert scripted("n = len(P.split())", f"!{reply}").ask(max_iterations=2).value == answer


@pytest.mark.parametrize(
    "turns",
    [
        ["n = len(P)\nunused = 1", "FINAL_VAR('n')\nprint(unused)"],
        ["n = len(P)\nFINAL('wrong type')", "FINAL(n)"],
        ["out = []\nsame = out\nsame.extend(P)", "if out:\n    SUBMIT(answer=len(out))\nFINAL(0)"],
        ["def done(x):\n    FINAL(x)", "done(len(P))"],
        ["n = len(P)", "Final = globals()['n']"],
    ],
)
def test_the_saved_program_works_on_another_input(scripted, tmp_path, turns):
    result = scripted(*turns).ask("abc", returns=int, save=tmp_path / "a.rlm")
    assert (result.value, rlmc.rerun(tmp_path / "a.rlm", "abcde").value) == (3, 5)
    assert "unused" not in (tmp_path / "a.rlm").read_text() and not result.notes


@pytest.mark.parametrize(
    "code",
    [
        "context.split('\\n')",
        "context.count('a') + context.find('a')",
        "re.findall('a', context)",
        "'Read: ' + context",
        "text = context\ntext.lower()",
        "print(len(context))",
        "print(context[:500])",
        "print('whale' in context)",
    ],
)
def test_context_taken_for_a_string_gets_the_right_hint(code):
    [step], _ = run_turns(code, P="a whale")
    assert "The whole input as one string is P" in step.advice


@pytest.mark.parametrize(
    ("code", "P"),
    [
        ("print(len(context))", ["a", "b"]),
        ("context[0].split()", "a"),
        ("context = 1\ncontext + 'a'", "a"),
    ],
)
def test_context_used_rightly_gets_no_hint(code, P):
    [step], _ = run_turns(code, P=P)
    assert not step.advice
