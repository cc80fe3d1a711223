"""The loop from question to answer, against a scripted root model."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import dspy
import pydantic
import pytest

import rlmc
from rlmc.cli.main import main
from tests.provider import Reject

LINES = "".join(f"item {n}\n" for n in range(200))
ODD = {"Odd?": lambda text: "yes" if int(text.split()[-1]) % 2 else "no"}
COUNT = 'P.lines().filter_llm("Odd? {text}").count().collect()'


def test_the_root_sees_the_shape_and_the_answer_comes_from_a_variable(scripted):
    models = scripted("print(len(P))", "Final = P.upper() * 100")
    result = models.ask(LINES)
    assert result.value == LINES.upper() * 100
    assert result.usage.calls == result.details["turns"] == 2
    assert models.turns[0].prompt.count('"item ') == 10
    assert "200 lines" in models.told[0] and "Left: 20 turns, $1.00." in models.told[0]
    assert f"Output:\n{len(LINES)}" in models.told[1] and "Left: 19 turns, $0.99" in models.told[1]


def test_the_answer_is_validated_and_a_wrong_type_goes_back(scripted):
    class Visit(pydantic.BaseModel):
        day: date
        guests: int

    models = scripted("Final = {'day': '2024-05-01', 'guests': 'a few'}", "Final['guests'] = 3")
    assert models.ask(returns=Visit).value == Visit(day=date(2024, 5, 1), guests=3)
    assert '"guests"' in models.told[0]
    assert "Final['guests']: Input should be a valid integer" in models.told[1]


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("!The answer is 3.", "no ```python block"),
        ("!```python\nprint(6 * 7)\n```\nOutput: 41\n```python\nFinal = 41\n```", "Output:\n42"),
        ("!```python\nFinal = [" + "1, " * 5000, "cut off"),
        ("Final = (", "SyntaxError"),
        ("P = 'gone'", "None of the code ran"),
        ("rlm = print", "None of the code ran"),
        ("Final = None", "no answer"),
        ("Final = f'{P.lines().count()} lines'", "Call .collect() first"),
        ("Final = 10**5000", "cannot be written out"),
        ("P.lines()[0]", "Call .collect()"),
        ("final = 3", "did not assign Final"),
        ("P.search(3).collect()", "Error"),
        ("_rlmc.host('collect', 1, 2)", "not what was expected"),
    ],
)
def test_a_reply_that_goes_wrong_is_explained_and_the_next_one_works(scripted, reply, told):
    models = scripted(reply, "Final = P.split()[0]")
    assert models.ask().value == "one"
    assert told in models.told[1]
    assert "41" not in models.turns[1].body["messages"][2]["content"]


@pytest.mark.parametrize("opening", ["", "<think>"])
@pytest.mark.parametrize("gap", ["", "\n"])
def test_code_in_the_reasoning_is_not_run(scripted, opening, gap):
    thought = f"{opening}Perhaps\n```python\n1 / 0\n```\nNo, that is wrong.{gap}</think>"
    assert scripted(f"!{thought}{gap}```python\nFinal = 2\n```").ask(max_iterations=1).value == 2


def test_reasoning_is_no_part_of_a_last_answer_in_words(scripted):
    models = scripted("print(1)", "!It may be two.</think>three")
    assert models.ask(max_iterations=1).partial == "three"


def test_code_may_mention_the_end_of_reasoning(scripted):
    assert scripted("Final = P.split('</think>')").ask("a</think>b").value == ["a", "b"]


def test_several_blocks_run_in_order(scripted):
    models = scripted("!```python\nn = len(P)\n```\nand then\n```python\nFinal = n\n```")
    assert models.ask("abc").value == 3


def test_queries_take_types_and_values_from_the_sandbox(scripted):
    code = """
@dataclass
class Part:
    size: Annotated[int, Field(ge=0)]
    kind: Labels({"odd": "not even", "even": "not odd"})
words = query(P.split()).map_llm("Describe. {text}", parts=list[Part], day=date | None)
sizes = query([{"text": "one", "n": 1}, {"text": "two", "n": 2}])
Final = words.join(sizes, on="text").select("n", "parts", "day")
"""
    answer = {"parts": [{"size": 3, "kind": "odd"}], "day": "2024-05-01"}
    models = scripted(code, rules={"Describe.": answer})
    expected = {"parts": answer["parts"], "day": date(2024, 5, 1)}
    assert models.ask().value == [{"n": 1, **expected}, {"n": 2, **expected}]
    assert "not even" in json.dumps(models.reads[0].body)


def test_any_string_or_named_input_has_the_views(scripted):
    code = (
        "Final = [P['b'].rows().collect(), P['a'][4:].lines().count(), context.grep('w').count()]"
    )
    P = {"a": "one\ntwo\nthree", "b": [{"n": 1}]}
    assert scripted(code).ask(P).value == [[{"n": 1}], 2, 1]


def test_an_input_too_large_to_copy_still_has_its_views(scripted, monkeypatch):
    monkeypatch.setattr("rlmc.root.shape.MOST_COPIED", 100)
    models = scripted("[d for d in context]", "Final = [r['line'] for r in P.grep('item 19$')]")
    assert models.ask(LINES).value == [20]
    assert "too large" in models.told[0] and "P.grep(" in models.told[1]


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        ('P.lines().where("txt == 1").collect()', "Did you mean 'text'?"),
        (
            'q = P.lines().map_llm("Odd? {text}", odd=bool)\nq.group_by("od").agg(n="count()")',
            "odd",
        ),
        ("P.lines().order_by('text').collect()", "no operator 'order_by'"),
    ],
)
def test_a_mistake_late_in_a_turn_stops_it_before_it_spends(scripted, mistake, told):
    models = scripted(f"n = {COUNT}\n{mistake}", "Final = 0", rules=ODD)
    models.ask(LINES)
    assert told in models.told[1] and not models.reads


def test_a_line_that_cannot_be_parsed_is_found_before_spending(scripted):
    code = 'P.lines().parse("item {n}").filter_llm("Odd? {n}").collect()'
    models = scripted(code, "Final = 0", rules=ODD)
    models.ask(f"A header\n{LINES}")
    assert "A header" in models.told[1] and not models.reads


def test_a_query_is_paid_for_once_even_with_no_cache(scripted):
    models = scripted(COUNT, f"Final = {COUNT}", rules=ODD)
    assert models.ask(LINES, cache=False).value == 100
    assert len(models.rows) == 200


def refuse_seven(call):
    if call.body["model"] != "root" and "item 7" in call.prompt:
        raise Reject(400, "content_policy_violation", "The prompt was refused.")


def test_a_failed_row_is_an_error_unless_the_code_allows_for_it(scripted):
    query = 'Final = P.lines().limit(10).map_llm("Odd? {text}", odd=bool)%s.select("odd")'
    models = scripted(query % "", query % ".using(on_error='null')", rules=ODD, before=refuse_seven)
    result = models.ask(LINES)
    assert "1 row failed" in models.told[1]
    assert result.value[7] == {"odd": None}
    assert [failure.row["text"] for failure in result.failures] == ["item 7"]


def test_a_failed_prompt_that_the_code_catches_is_still_listed(scripted):
    code = """
Final = []
for line in P.splitlines()[5:9]:
    try:
        Final.append(rlm(f"Odd? {line}"))
    except Exception:
        Final.append(None)
"""
    result = scripted(code, rules=ODD, before=refuse_seven).ask(LINES)
    assert result.value == ["yes", "no", None, "no"]
    assert [failure.row for failure in result.failures] == [{"prompt": "Odd? item 7"}]


def test_a_caught_failure_is_listed_even_if_its_turn_fails_later(scripted):
    code = "try:\n    label = rlm('Odd? 1')\nexcept Exception:\n    label = 'no'\nrlm('Odd? 2')"
    result = scripted(code, "Final = label").ask(max_depth=0)
    assert [failure.row for failure in result.failures] == [{"prompt": "Odd? 1"}]


def test_a_lone_prompt_goes_plain_and_samples_are_independent(scripted):
    numbers = iter(range(100))
    code = "Final = [rlm('Pick.'), rlm('Pick.'), sorted(rlm('Pick.', samples=3))]"
    models = scripted(code, rules={"Pick.": lambda _: next(numbers)})
    assert models.ask().value == ["0", "0", ["1", "2", "3"]]
    assert models.reads[0].body["messages"] == [{"role": "user", "content": "Pick."}]
    assert [call.body["temperature"] for call in models.reads] == [0, 1, 1, 1]


def test_a_long_template_is_sent_once_a_request(scripted):
    rubric = "Odd? " + "Think of the last digit. " * 10
    code = f"Final = [rlm(f'{rubric}\\n{{line}}\\nSay yes or no.') for line in P.splitlines()]"
    models = scripted(code, rules=ODD)
    assert models.ask(LINES).value == ["no", "yes"] * 100
    assert sorted(models.rows) == sorted(LINES.splitlines())
    assert all(f"{rubric}\n<row>\nSay yes or no." in call.prompt for call in models.reads)


def test_calls_that_cannot_be_batched_are_pointed_out(scripted):
    chain = "last = ''\nfor n in range(6):\n    last = rlm(f'Odd? {last} {n}')"
    models = scripted(chain, "Final = last", rules=ODD)
    assert models.ask().value == "yes"
    assert "one at a time" in models.told[1]


def test_tools_are_declared_and_called(scripted):
    def price(item: str) -> float:
        """The price in euros."""
        return len(item) / 2

    models = scripted("odd()", "Final = sum(price(word) for word in P.split())")
    assert models.ask(tools={"price": price, "odd": object}).value == 5.5
    assert "price(item: str) -> float\n      The price in euros." in models.turns[0].prompt
    assert "<object object" in models.told[1]


def test_concurrent_asks_do_not_disturb_each_other(scripted):
    models = scripted("mine = P", "Final = [mine, rlm(f'Odd? {mine}')]", rules=ODD)
    expected = [[str(n), "yes" if n % 2 else "no"] for n in range(6)]

    async def together():
        return await asyncio.gather(*(rlmc.aask("?", str(n), **models.options) for n in range(6)))

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: models.ask(str(n), cache=False), range(6)))
    assert [result.value for result in results] == expected
    assert {result.usage.calls for result in results} == {3}
    assert [result.value for result in asyncio.run(together())] == expected


def test_old_turns_are_shortened_to_fit_a_small_context(scripted):
    models = scripted(*["print(P * 10)"] * 6, "Final = 1", context=9000)
    assert models.ask(LINES).value == 1


def test_a_root_model_that_fails_gives_an_incomplete_result(scripted):
    def fail(call):
        if call.number:
            raise Reject(401, "invalid_api_key", "Bad key.")

    result = scripted("print(1)", before=fail).ask()
    assert result.stopped == "provider" and result.details["turns"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": None, "root_model": None}, "good at code"),
        ({"model": "local/google/flan-t5-base", "root_model": None}, "good at code"),
        ({"question": " "}, "The question"),
        ({"returns": "int"}, "returns is a type"),
        ({"max_iteration": 3}, "max_iterations"),
        ({"max_depth": -1}, "max_depth"),
        ({"tools": [lambda: 1]}, "Name it"),
        ({"tools": {"rlm": print}}, "Name it"),
        ({"save": "answer.py"}, ".rlm"),
        ({"save": "no/such/folder/a.rlm"}, "folder"),
    ],
)
def test_bad_options_are_refused_before_any_request(scripted, options, cause):
    models = scripted("Final = 1")
    with pytest.raises(rlmc.Refused, match=cause):
        models.ask(**options)
    assert not models.calls


def test_a_stock_optimizer_tunes_the_root_and_the_result_reaches_the_wire(scripted, tmp_path):
    models = scripted("Final = len(P.split())")
    examples = [dspy.Example(question="Words?", P="a b c", value=3).with_inputs("question", "P")]
    optimizer = dspy.BootstrapFewShot(lambda gold, found, trace: gold.value == found.value)
    tuned = optimizer.compile(rlmc.Root(**models.options), trainset=examples)
    tuned.turn.signature = tuned.turn.signature.with_instructions("Be brief.")
    tuned.save(tmp_path / "root.json")
    loaded = rlmc.Root()
    loaded.load(tmp_path / "root.json")
    assert models.ask("x y", root=loaded).value == 2
    system = models.turns[-1].body["messages"][0]["content"]
    assert system.startswith("Be brief.") and "P.grep(" in system
    assert "<reply>\n```python\nFinal = len(P.split())" in system


def test_the_command_shows_each_turn_and_prints_the_answer(scripted, tmp_path, capsys):
    (tmp_path / "in.txt").write_text("7\x1b[2J\n")
    models = scripted("print(P)", "Final = [P[0]]")
    words = ["ask", "What?", str(tmp_path / "in.txt"), *models.root_flags()]
    assert main([*words, "--returns", "list[int]", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["value"] == [7]
    assert [turn["code"] for turn in json.loads(out)["transcript"]["turns"]] == list(
        models.scripts[""]
    )
    assert "turn 1, code\n   print(P)" in err and "7\\x1b[2J" in err
    assert "2 turns, 0 subcalls, 0 children" in err
    assert main([*words[:3], "--root-price", "1,2"]) == 2
