"""Reasoning is left out of a reply, and a tag that the answer only mentions is kept."""

import pytest

import rlmc
from rlmc.models.thoughts import without_thoughts
from tests.provider import Provider

ROW = [("user", '1 "The log has done</think>next in it"\n2 "</think> opens this one"')]


@pytest.mark.parametrize("sent", [[], ROW])
@pytest.mark.parametrize(
    "reasoning",
    [
        "<think>1 no</think>",
        " <Thinking>\n1 no\n</thinking>",
        "1 no\n</think>",
        "A guess:\n1 no\nOn reflection.</think>",
        'A draft: {"rows":[{"id":1,"a":"x"}]}</think>',
        'So: "maybe</think>',
        "```python\nFinal = 0\n```\nNo.</think>",
        "```python\nFinal = 0</think>",
        "The row has `</think>` in it.</think>",
    ],
)
@pytest.mark.parametrize("answer", ["1 yes", '{"rows":[]}', "```python\nFinal = 1\n```"])
def test_reasoning_is_left_out(reasoning, answer, sent):
    assert without_thoughts(reasoning + answer, sent) == answer


@pytest.mark.parametrize(
    ("answer", "sent"),
    [
        ('{"rows":[{"id":1,"a":"ends with</think>"}]}', []),
        ("```python\nFinal = '''a\n</think>\nb'''\n```", []),
        ("```python\nFinal = P.split('</think>')", []),
        ("It puts reasoning between <think> and </think> tags.", []),
        ("THE LOG HAS DONE</THINK>NEXT, or done</think>next", ROW),
        ("</think> opens this one", ROW),
        ("Le journal contient </think> une fois.", ROW),
    ],
)
def test_a_mention_is_kept(answer, sent):
    assert without_thoughts(answer, sent) == answer
    assert without_thoughts(f"Let me see.</think>{answer}", sent) == answer


def test_reasoning_that_quotes_a_row_is_left_out_whole():
    assert without_thoughts("<think>It has done</think>next. So.</think>Fine", ROW) == "Fine"
    assert without_thoughts("<think>It never ends") == ""


@pytest.mark.parametrize("reasoning", ["", "1 0\nIt has a</think>b, so.</think>"])
@pytest.mark.parametrize(("kind", "rule"), [(int, len), (str, str.lower)])
def test_rows_that_hold_the_tag(reasoning, kind, rule):
    texts = ["A</think>b", "</think>", "plain"]
    after = lambda call: setattr(call, "reply", reasoning + call.reply)  # noqa: E731
    with Provider({"Say": rule}, after=after) as provider:
        say = lambda P: P.documents().map_llm("Say. {text}", it=kind)  # noqa: E731
        result = rlmc.run(say, texts, model=provider.model())
    assert [row["it"] for row in result.value] == list(map(rule, texts))
    assert len(provider.calls) == 1
