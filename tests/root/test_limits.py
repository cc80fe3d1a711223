"""Every limit holds, and leaves room for one last answer."""

import threading

import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Reject

LINES = "".join(f"item {n}\n" for n in range(1000))
ODD = {"Odd?": lambda text: "yes" if int(text.split()[-1]) % 2 else "no"}
LOOP = "labels = []\nfor line in P.splitlines():\n    labels.append(rlm(f'Odd? {line}'))"
QUERY = 'Final = P.lines()%s.filter_llm("Odd? {text}").count().collect()'


def test_the_last_turn_gives_the_best_answer_so_far(scripted):
    models = scripted("n = 1", "n += 1", "Final = n")
    result = models.ask(max_iterations=2)
    assert (result.stopped, result.partial, result.complete) == ("iterations", 2, False)
    assert "last turn" in models.told[2]
    with pytest.raises(rlmc.Incomplete):
        _ = result.value


def test_a_last_answer_in_words_is_kept_if_it_has_the_type(scripted):
    models = scripted("n = 1", "!About three.")
    assert models.ask(max_iterations=1).partial == "About three."
    assert models.ask(max_iterations=1, returns=int).partial is None


@pytest.mark.parametrize(("unit", "cap"), [("calls", 8), ("tokens", 20_000), ("usd", 0.02)])
def test_a_budget_is_never_passed_and_keeps_enough_for_the_last_turn(scripted, unit, cap):
    models = scripted(LOOP, "Final = labels", rules=ODD)
    result = models.ask(LINES, budget=rlmc.Budget(**{unit: cap}))
    assert result.stopped == unit
    assert 0 < len(result.partial) < 1000
    assert result.partial == (["no", "yes"] * 500)[: len(result.partial)]
    assert getattr(models.billed, unit) <= cap


@pytest.mark.parametrize("calls", [0, 1, 2, 3])
def test_the_last_request_of_a_small_budget_is_the_last_turn(scripted, calls):
    models = scripted("print(1)")
    assert models.ask(budget=rlmc.Budget(calls=calls)).stopped == "calls"
    assert len(models.calls) == calls
    assert calls < 2 or "last turn" in models.told[-1]


def test_subcalls_are_capped_and_the_roots_turns_are_not_among_them(scripted):
    models = scripted("print(1)", LOOP, "Final = len(labels)", rules=ODD)
    result = models.ask(LINES, max_subcalls=3)
    assert (result.stopped, result.details["subcalls"], len(models.reads)) == ("subcalls", 3, 3)
    assert "3 subcalls" in models.told[1] and result.partial > 50


@pytest.fixture
def one_second(monkeypatch):
    """A second for the work, and so much for the last turn that no machine is too slow."""
    monkeypatch.setattr("rlmc.root.resources._EXIT_SHARE", 1)
    return rlmc.Budget(seconds=31)


@pytest.mark.parametrize("code", ["rlm('Odd? 1')", QUERY % "", "while True:\n    pass"])
def test_time_is_kept_for_the_last_turn(scripted, one_second, code):
    finished = threading.Event()

    def stall(call):
        if "last turn" in call.prompt:
            models.scripts[""] = ["Final = 'in time'"]
            finished.set()
        elif call.body["model"] != "root":
            finished.wait(60)

    models = scripted(code, rules=ODD, before=stall)
    result = models.ask("1\n2", budget=one_second)
    assert (result.stopped, result.partial) == ("seconds", "in time")


@pytest.mark.parametrize("code", ["rlm([f'Odd? {n}' for n in range(4)])", QUERY % ""])
def test_subcalls_that_ran_out_of_time_make_way_for_the_last_turn(scripted, one_second, code):
    finished = threading.Event()

    def stall(call):
        if "last turn" in call.prompt:
            models.scripts[""] = ["Final = 'in time'"]
            finished.set()
        elif "# Each turn" not in call.prompt:
            finished.wait(60)

    models = scripted(code, rules=ODD, before=stall)
    options = {"budget": one_second, "pack": 1, "concurrency": 1, "max_subcalls": 4}
    result = rlmc.ask("What?", "1\n2\n3\n4", model=models.model("root"), **options)
    assert (result.stopped, result.partial) == ("seconds", "in time")
    assert result.details["subcalls"] <= 1 and result.usage == one_second.spent


@pytest.mark.parametrize("options", [{"turn_seconds": 1e-6}, {"save": True}])
def test_an_option_that_cannot_work_is_refused(scripted, options):
    with pytest.raises(rlmc.Refused):
        scripted("Final = 1").ask(**options)


@pytest.mark.parametrize(
    "catch",
    [
        "except Exception:\n        labels.append('no')",
        "except:\n        labels.append('no')",
        "except SystemExit:\n        break",
        "finally:\n        continue",
    ],
)
def test_catching_the_budget_error_never_makes_a_complete_answer(scripted, catch):
    loop = LOOP.replace("    labels", "    try:\n        labels")
    models = scripted(f"{loop}\n    {catch}\nFinal = labels", "Final = 'cut short'", rules=ODD)
    result = models.ask(LINES, max_subcalls=2)
    assert result.stopped == "subcalls" and len(models.reads) == 2
    assert result.partial == "cut short" or len(result.partial) < 100


def test_a_plan_that_would_pass_the_budget_comes_back_with_its_price(scripted):
    models = scripted(QUERY % "", QUERY % ".limit(100)", rules=ODD)
    result = models.ask(LINES, budget=rlmc.Budget(calls=10))
    assert "20 requests" in models.told[1] and "$0.00" in models.told[1]
    assert result.value == 50 and len(models.rows) == 100


def test_depth_zero_allows_no_subcalls(scripted):
    turns = ["rlm('Odd? 1')", "rlm('Odd?', context='1')", QUERY % "", "Final = P.lines().count()"]
    models = scripted(*turns, rules=ODD)
    assert models.ask(LINES, max_depth=0).value == 1000
    assert not models.reads and len(models.turns) == 4
    assert all("No model can be asked" in told for told in models.told[1:])
    assert "map_llm" not in models.turns[0].prompt


def test_a_subcall_that_is_too_long_is_not_sent(scripted):
    models = scripted("rlm(P)", "rlm('Odd?', context=P)", "Final = 1", rules=ODD)
    models.ask(LINES, max_subcall_chars=500)
    assert all("The limit is 500" in told for told in models.told[1:]) and len(models.calls) == 3


def test_too_much_is_not_collected(scripted, monkeypatch):
    monkeypatch.setattr("rlmc.root.queries.MOST_COLLECTED", 1000)
    models = scripted("P.lines().collect()", "Final = 1")
    models.ask(LINES)
    assert "too much to collect" in models.told[1]


def test_a_prompt_that_an_outage_failed_is_sent_again_in_a_later_turn(scripted, short_pauses):
    def down_at_first(call):
        if "Flaky" in call.prompt and call.body["model"] != "root" and len(models.turns) == 1:
            raise Reject(500)

    models = scripted("Final = rlm('Flaky?')", rules={"Flaky": "up"}, before=down_at_first)
    assert models.ask(max_iterations=2).value == "up"


def test_themes_that_are_paid_for_can_be_read_again_on_a_spent_budget(scripted):
    themes = "P.lines().cluster_llm('Kind? {text}')"
    models = scripted(
        f"a = {themes}.where('theme == \"item\"').count().collect()",
        f"Final = {themes}.group_by('theme').agg(n='count()').collect()",
    )
    model = fake_model({"Kind?": "item"})
    result = models.ask(LINES, model=model, budget=rlmc.Budget(calls=30))
    assert result.value == [{"theme": "item", "n": 1000}]
