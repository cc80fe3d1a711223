"""Inputs and budgets on which the core once went wrong."""

import gc
import os
import re
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from itertools import permutations

import dspy
import pydantic
import pytest

import rlmc
from rlmc.cli.main import main
from rlmc.testing import fake_model
from tests.provider import Provider, Reject

RULES = {
    "Count": lambda texts: "n=" + str(sum(map(words_in, texts))),
    "Long?": lambda text: len(text) > 8,
}
PAGES = [f"page{n} " + "word " * 599 for n in range(40)]


def words_in(text):
    return int(text[2:]) if text.startswith("n=") else len(text.split())


def word_count(P):
    return P.documents().reduce_llm("Count the words. {text}")


@pytest.fixture
def provider():
    with Provider(RULES) as running:
        yield running


@pytest.mark.parametrize("texts", [PAGES, ["".join(PAGES)]], ids=["rows", "one row"])
@pytest.mark.parametrize("cap", [{"usd": 0.012}, {"tokens": 40_000}])
def test_a_reduce_divides_steps_whose_worst_case_passes_the_cap(provider, texts, cap):
    result = rlmc.run(word_count, texts, model=provider.model(), budget=rlmc.Budget(**cap))
    assert result.value == "n=24000"


def test_a_rerun_does_not_pay_again_for_divided_steps(provider):
    first = rlmc.run(word_count, PAGES, model=provider.model(), budget=rlmc.Budget(tokens=20_000))
    assert first.stopped == "tokens" and first.usage.tokens > 12_000
    assert rlmc.run(word_count, PAGES, model=provider.model()).value == "n=24000"
    assert sorted(row for row in provider.rows if row.startswith("page")) == sorted(PAGES)


def test_one_row_that_is_too_dear_does_not_stop_the_rest(provider):
    texts = ["word " * 20_000, *(f"short row {n}" for n in range(300))]
    result = rlmc.run(
        lambda P: P.documents().filter_llm("Long? {text}").count(),
        texts,
        model=provider.model(),
        budget=rlmc.Budget(usd=0.02),
        concurrency=1,
    )
    assert (result.stopped, result.partial) == ("usd", 300)
    assert any("left out a long row" in note for note in result.notes)


def test_a_reasoning_model_keeps_whole_packs_near_a_cap(provider):
    result = rlmc.run(
        lambda P: P.documents().filter_llm("Long? {text}").count(),
        [f"short row {n}" for n in range(200)],
        model=provider.model("o3-mini"),
        budget=rlmc.Budget(usd=0.008),
    )
    assert (result.value, result.usage.calls) == (200, 4)


def test_a_limit_stops_a_grouped_reduce(provider):
    def program(P):
        return P.documents().reduce_llm("Count the words. {text}", by="text").limit(2)

    result = rlmc.run(program, [f"row {n}" for n in range(200)], model=provider.model())
    assert (len(result.value), result.usage.calls) == (2, 2)


def test_a_reduce_whose_answers_do_not_shrink_gives_up_early():
    with Provider({"List": " ".join}) as provider:
        program = rlmc.program(lambda P: P.documents().reduce_llm("List them all. {text}"))
        result = rlmc.run(program, PAGES, model=provider.model())
    assert "too long to combine" in result.failures[0].error
    assert sum(call.finish == "stop" for call in provider.calls) <= 6


def test_wide_characters_line_up_in_a_pipe(tmp_path, capsys):
    program, table = tmp_path / "all.py", tmp_path / "rows.csv"
    program.write_text("import rlmc\n\nmain = rlmc.program(lambda P: P.rows())\n")
    table.write_text("name,city\n你好吗,a\nabcdef,b\n", encoding="utf-8")
    assert main(["run", str(program), str(table)]) == 0
    assert capsys.readouterr().out == "name    city\n你好吗  a\nabcdef  b\n"


def test_a_limit_does_not_excuse_a_resolve_that_cannot_fit(provider):
    def program(P):
        return P.documents().resolve_llm("The same? {text}").limit(3)

    texts = [f"row {n}" for n in range(400)]
    with pytest.raises(rlmc.Refused, match="79,800 pairs"):
        rlmc.run(program, texts, model=provider.model(), budget=rlmc.Budget(calls=3))


@pytest.mark.parametrize("option", ["params", "models"])
def test_an_option_that_is_not_a_dict_is_refused(option):
    with pytest.raises(rlmc.Refused, match=f"{option} is a dict"):
        rlmc.run(word_count, ["a"], **{option: ["cheap"]})


def test_a_type_that_pydantic_cannot_use_is_refused_with_the_cause():
    class Order(pydantic.BaseModel):
        item: "Undefined"  # noqa: F821

    with pytest.raises(rlmc.Refused, match=r"output order cannot be used.*not fully defined"):
        rlmc.run(lambda P: P.documents().map_llm("What? {text}", order=Order), ["a"])


def test_explain_knows_that_a_limit_saves_a_ranking_nothing(provider):
    def program(P, n: int):
        return P.documents().rank_llm("Best? {text}").distinct("text").limit(n)

    texts = [f"row {n}" for n in range(200)]
    one, whole = (
        rlmc.explain(program, texts, params={"n": n}, model=provider.model()) for n in (1, 200)
    )
    assert one.estimate == whole.estimate


def test_explain_counts_the_requests_for_a_row_that_a_reduce_splits(provider):
    texts = ["".join(PAGES)]
    estimate = rlmc.explain(word_count, texts, model=provider.model()).estimate
    assert estimate.calls == rlmc.run(word_count, texts, model=provider.model()).usage.calls == 3


@pytest.mark.parametrize("calls", range(1, 12))
def test_a_stopped_reduce_gives_only_whole_groups(provider, calls):
    def by_book(P):
        return P.rows().reduce_llm("Count the words. {text}", by="book").using(pack=2)

    rows = [{"book": n // 5, "text": f"page {n}"} for n in range(15)]
    result = rlmc.run(by_book, rows, model=provider.model(), budget=rlmc.Budget(calls=calls))
    assert result.stopped == "calls"
    assert all(row["summary"] == "n=10" for row in result.partial)


def test_a_heading_pattern_that_matches_nothing_is_pointed_out(caplog):
    rlmc.run(lambda P: P.chunks(at="^Chapter"), ["Front matter", "Chapter 1"])
    assert not caplog.text
    rlmc.run(lambda P: P.chunks(at="^#+ "), "Chapter 1")
    assert "No line matches at='^#+ '" in caplog.text


def test_rows_that_miss_a_pattern_are_pointed_out_before_any_spending(provider):
    def program(P):
        return P.lines().parse("{} on {day:%Y-%m-%d} {rest}").filter_llm("Long? {rest}")

    log = "up on 2024-01-01 fine\ndown on 2024.01.02 bad"
    [note] = rlmc.explain(program, log, model=provider.model()).notes
    assert "fails on 1 of the first 2 rows" in note and "{day:%Y-%m-%d}" in note
    assert rlmc.run(program, log, model=provider.model()).notes == [note]


def test_the_warning_of_a_dear_plan_gives_the_figure_that_explain_does(provider):
    def program(P):
        return P.documents().filter_llm("Long? {text}")

    rows = [f"row {n % 2500}" for n in range(10_000)]
    estimate = rlmc.explain(program, rows, model=provider.model()).estimate
    result = rlmc.run(program, rows, model=provider.model(), budget=rlmc.Budget(calls=1))
    assert f"about {estimate}" in result.notes[0]


def test_many_functions_can_start_runs_of_their_own_at_once():
    runs = 40  # more than asyncio's own pool has threads
    together = threading.Barrier(runs, timeout=20)

    def words(row):
        together.wait()
        return rlmc.run(lambda P: P.lines().count(), row["text"].split()).value

    def outer(text):
        return rlmc.run(lambda P: P.lines().select(n=words), text).value

    with ThreadPoolExecutor(runs) as pool:
        assert list(pool.map(outer, ["a b"] * runs)) == [[{"n": 2}]] * runs


def test_threads_can_read_expressions_at_once():
    wanted = f"text in {[str(n) for n in range(1000)]}"  # long, so garbage is collected meanwhile

    def count(text):
        return rlmc.run(lambda P: P.lines().where(wanted).count(), text).value

    def count_from_deeper(depth):
        return count_from_deeper(depth - 1) if depth else count("7\nx")

    def switch_threads(phase, info):
        time.sleep(0.001)

    assert count("7\nx") == 1
    filters = list(warnings.filters)
    gc.callbacks.append(switch_threads)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(count_from_deeper, range(16))) == [1] * 16
    finally:
        gc.callbacks.remove(switch_threads)
    assert warnings.filters == filters


WITH_SETS = """
import sys, rlmc

def main(P, known: set[str] = set("abcdef")):
    rows = P.lines().derive(tags=lambda row: known)
    rows = rows.map_llm("Which of {known}? {tags}", tag=rlmc.Labels(known))
    return rows.explode("tags").reduce_llm("Count {tags} {tag}")

model = rlmc.Model("openai/sim", api_base=sys.argv[1], price=(0, 0))
print(rlmc.run(main, "a", model=model).usage.calls)
"""


def test_sets_do_not_make_another_process_pay_again():
    def calls(seed):
        command = [sys.executable, "-c", WITH_SETS, provider.url]
        return int(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}))

    with Provider({"Which": "a", "Count": "six"}) as provider:
        assert [calls("1"), calls("2")] == [2, 0]


def test_a_dict_with_dates_for_keys_can_be_sent():
    def program(P):
        rows = P.lines().map_llm("When? {text}", days=dict[date, int])
        return rows.filter_llm("Leap? {days}").count()

    model = fake_model({"When?": {"2024-02-29": 1}, "Leap?": lambda days: "2024-02-29" in days})
    assert rlmc.run(program, "a", model=model).value == 1


def test_a_row_that_fails_leaves_its_place_in_the_top_to_the_next_best():
    def refuse(call):
        if any(set(row.values()) == {"3", "4"} for row in call.rows):
            raise Reject(400, "content_policy", "That is against the content policy.")

    def program(P):
        return P.documents().rank_llm("Best? {text}", k=2).using(on_error="null")

    with Provider({"Best?": int}, before=refuse) as provider:
        for texts in list(permutations("1234"))[:6]:
            result = rlmc.run(program, list(texts), model=provider.model(), cache=False)
            assert not any(failure.row in result.value for failure in result.failures)


def test_a_join_finishes_on_its_rows_when_the_provider_stops_the_run():
    def run_dry(call):
        if call.number:
            raise Reject(402, "insufficient_quota", "The balance is empty.")

    def program(P):
        digits = P["texts"].documents().map_llm("Last digit? {text}", digit=int)
        return digits.group_by("digit").agg(n="count()").join(P["digits"].rows(), on="digit")

    inputs = {"texts": [str(n) for n in range(100)], "digits": [{"digit": n} for n in range(10)]}
    with Provider({"Last digit?": lambda text: int(text[-1])}, before=run_dry) as provider:
        result = rlmc.run(program, inputs, model=provider.model(), concurrency=1)
    assert (result.stopped, result.partial) == (
        "provider",
        [{"digit": n, "n": 5} for n in range(10)],
    )


@pytest.mark.parametrize(
    ("program", "options", "message"),
    [
        (lambda P: P.grep(re.compile("a")), {}, "pattern is text"),
        (lambda P: P.chunks(at=re.compile("a")), {}, "pattern is text"),
        (lambda P: P.search(["a", "b"]), {}, "query is text"),
        (word_count, {"disable": True}, "disable is a list"),
        (word_count, {"cache": 0}, "cache is a folder"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(program, options, message):
    with pytest.raises(rlmc.Refused, match=message):
        rlmc.run(program, "a", model=fake_model(RULES), **options)


@pytest.mark.parametrize("extra", [{"n": 2}, {"max_tokens": 9000}])
def test_a_setting_that_would_undo_the_output_limit_is_refused(provider, extra):
    model = dspy.LM("openai/sim", api_base=provider.url, extra_body=extra)
    with pytest.raises(rlmc.Refused, match="out of extra_body"):
        rlmc.run(word_count, "a", model=model)
