import enum
import math
import re
from typing import Literal

import pytest

import rlmc
from rlmc.ir.tasks import Output, Task
from rlmc.models.exchange import Reply, Token
from rlmc.models.forms import Item
from rlmc.models.forms.scores import SURE
from rlmc.runtime.session import Session
from tests.provider import Provider, Reject
from tests.runtime.scorers import number, rows, scorer, watched, yes_or_no

SIZE = 1000
ROWS = rows(SIZE)


def odd(n):
    return n % 2 == 1


def fair(n):
    """Sure and right, but for one row in five, of which it gets half wrong."""
    return (0.45 if n % 4 < 2 else 0.55) if n % 10 < 2 else 0.99 if odd(n) else 0.01


def keep_odd(cheap, **target):
    target = target or {"accuracy": 0.95}
    return lambda P: P.documents().filter_llm("Odd? {text}").using(cheap=cheap, **target)


def numbers(found):
    return [number(row["text"]) for row in found]


def test_only_the_sample_and_the_unsure_rows_reach_the_main_model():
    model, sent = watched(odd)
    result = rlmc.run(keep_odd(yes_or_no(fair)), ROWS, model=model)
    [said], kept = result.approximations, numbers(result.value)
    assert kept == sorted(kept) and len(set(kept) ^ set(range(1, SIZE, 2))) <= 50
    assert len(sent) == len(set(sent)) == SIZE - said["cheap"] < 400
    assert (said["kind"], said["accuracy"], said["confidence"]) == ("cascade", 0.95, 0.95)


def test_a_cheap_model_that_guesses_decides_nothing():
    model, sent = watched(odd)
    result = rlmc.run(keep_odd(yes_or_no(lambda n: (n * n // 7 % 97 + 1) / 99)), ROWS, model=model)
    assert numbers(result.value) == list(range(1, SIZE, 2)) and len(sent) == SIZE
    assert "all went to the main model" in result.approximations[0]["message"]


@pytest.mark.parametrize(
    "target", [{"recall": 0.9}, {"precision": 0.9}, {"precision": 0.9, "recall": 0.9}]
)
def test_precision_and_recall(target):
    model, sent = watched(odd)
    kept = numbers(rlmc.run(keep_odd(yes_or_no(fair), **target), ROWS, model=model).value)
    right = sum(map(odd, kept))
    assert right / len(kept) >= target.get("precision", 1) and right / 500 >= target.get(
        "recall", 1
    )
    assert len(sent) < 700


class Size(enum.Enum):
    SMALL, MEDIUM, LARGE = "small", "medium", "large"


def test_labels_keep_their_type_whichever_model_gave_them():
    def size(n):
        return list(Size)[n % 3].value

    def odds(n):
        return (
            {" Small": 0.4, " large": 0.3, " medium": 0.3} if n % 7 == 0 else {f" {size(n)}": 0.9}
        )

    def program(P):
        return P.documents().map_llm("Size? {text}", size=Size).using(cheap="small", accuracy=0.95)

    model, sent = watched(size)
    found = rlmc.run(program, ROWS, model=model, models={"small": scorer(odds)}).value
    assert sum(row["size"] is Size(size(n)) for n, row in enumerate(found)) >= 950
    assert len(found) == SIZE and len(sent) < 400


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_join(symmetric):
    def same(a, b):
        return a % 4 == b % 4

    cheap = yes_or_no(lambda a, b: 0.4 if (a + b) % 10 == 0 else 0.9 if same(a, b) else 0.1)

    def program(P):
        pairs = P.documents().join_llm(
            P.documents(), "Same? {left.text} {right.text}", symmetric=symmetric
        )
        return pairs.using(cheap=cheap, precision=0.9, recall=0.9, pack=1)

    result = rlmc.run(program, rows(20), model=watched(same)[0])
    pairs = {(number(row["left.text"]), number(row["right.text"])) for row in result.value}
    right = sum(same(*pair) for pair in pairs)
    assert right >= 0.9 * len(pairs) and right >= 90 and result.approximations[0]["cheap"] > 100
    assert not symmetric or pairs == {(b, a) for a, b in pairs}


def test_a_join_whose_sample_would_touch_every_block_is_run_exactly():
    def exact(P):
        return P.documents().join_llm(P.documents(), "Same? {left.text} {right.text}")

    def cascaded(P):
        return exact(P).using(cheap=yes_or_no(lambda a, b: 0.9 if a == b else 0.1), recall=0.9)

    options = {"model": watched(lambda a, b: a == b, price=(1, 1))[0], "cache": False}
    plain, result = (rlmc.run(each, rows(40), **options) for each in (exact, cascaded))
    assert (result.value, result.usage) == (plain.value, plain.usage)
    assert "was not asked" in result.approximations[0]["message"]
    estimates = [rlmc.explain(each, rows(40), **options).estimate for each in (exact, cascaded)]
    assert estimates[0] == estimates[1]


def test_equal_rows_get_equal_answers_and_each_counts():
    """One text that the cheap model is sure and wrong about fills a fifth of the input."""
    model, sent = watched(odd)
    cheap = yes_or_no(lambda n: 0.999 if n == 0 else fair(n))
    kept = numbers(rlmc.run(keep_odd(cheap), ROWS + ["row 0"] * 250, model=model).value)
    assert 0 not in kept and sent.count("row 0") == 1


def test_a_rerun_is_free_and_cached_answers_of_the_main_model_win():
    (model, sent), program = watched(odd), keep_odd(yes_or_no(fair))
    first, again = rlmc.run(program, ROWS, model=model), rlmc.run(program, ROWS, model=model)
    assert again.value == first.value and again.usage.calls == 0
    exact = rlmc.run(lambda P: P.documents().filter_llm("Odd? {text}"), ROWS, model=model).value
    last = rlmc.run(keep_odd(yes_or_no(fair)), ROWS, model=model)
    assert last.value == exact != first.value and last.usage.calls == 0 and len(sent) == SIZE


@pytest.mark.parametrize("calls", [5, 23])
def test_a_run_stopped_before_the_check_takes_no_cheap_answer_and_resumes(calls):
    model, program = watched(odd)[0], keep_odd(yes_or_no(lambda n: 0.99))
    result = rlmc.run(program, ROWS, model=model, budget=rlmc.Budget(calls=calls))
    assert result.stopped == "calls" and result.usage.calls <= calls
    assert all(map(odd, numbers(result.partial))) and result.approximations[0]["cheap"] == 0
    assert numbers(rlmc.run(program, ROWS, model=model).value) == list(range(1, SIZE, 2))


def test_rows_that_the_cheap_model_fails_on_go_to_the_main_one():
    cheap = scorer(lambda n: {" pass": 1} if n < 3 else {" yes" if odd(n) else " no": 0.9})
    model, sent = watched(odd)
    result = rlmc.run(keep_odd(cheap), ROWS, model=model)
    assert numbers(result.value) == list(range(1, SIZE, 2)) and set(rows(3)) <= set(sent)


def test_a_sampled_row_that_the_main_model_fails_on_is_a_failure_and_a_mistake():
    model, sent = watched(lambda n: "unsure" if n % 20 == 1 else odd(n))
    result = rlmc.run(keep_odd(yes_or_no(odd), accuracy=0.98), rows(400), model=model)
    assert not result.complete and result.approximations[0]["cheap"] < 200
    assert {f.row["text"] for f in result.failures} == {t for t in sent if number(t) % 20 == 1}


@pytest.mark.parametrize("size", [0, 1, 5])
def test_too_few_rows_to_check_are_answered_exactly(size):
    found = rlmc.run(keep_odd(yes_or_no(lambda n: 0.9)), rows(size), model=watched(odd)[0]).value
    assert numbers(found) == list(range(1, size, 2))


@pytest.mark.parametrize(
    "then",
    [
        lambda q: q.where("text.endswith('1')"),
        lambda q: q.limit(3),
        lambda q: q.sample(3),
        lambda q: q.filter_llm("Really? {text}"),
        lambda q: q.map_llm("Really? {text}", again=bool),
    ],
)
@pytest.mark.parametrize("kind", ["map", "filter"])
def test_no_rule_changes_the_rows_that_a_guarantee_is_about(kind, then):
    cheap = yes_or_no(fair)

    def program(P):
        found = P.documents()
        asked = (
            found.map_llm("Odd? {text}", o=bool)
            if kind == "map"
            else found.filter_llm("Odd? {text}")
        )
        return then(asked.using(cheap=cheap, accuracy=0.9))

    long = [f"{'word ' * 200}{n}" for n in range(60)]  # long enough for maps to be fused
    model = watched(odd)[0]
    assert not rlmc.explain(program, long, model=model).rewrites
    assert rlmc.run(program, long, model=model).approximations[0]["rows"] == 60


def test_explain_states_the_guarantee_and_prices_both_models():
    model, sent = watched(odd, price=(1, 1))
    program = keep_odd(yes_or_no(fair), recall=0.9, confidence=0.99)
    explained = rlmc.explain(program, ROWS, model=model)
    exact = rlmc.explain(lambda P: P.documents().filter_llm("Odd? {text}"), ROWS, model=model)
    assert "cascade recall=0.9" in explained.plan and not sent
    assert "With 99% confidence, recall is at least 90%" in explained.notes[0]
    assert explained.estimate.usd < exact.estimate.usd and explained.worst.calls == 40


class Scoring(Provider):
    def complete(self, path, headers, body):
        reply = super().complete(path, headers, body)
        if body.get("logprobs") and body["top_logprobs"]:
            words = re.findall(r" ?\w+|\n", reply["choices"][0]["message"]["content"])
            content = [{"token": word, "logprob": -0.1, "top_logprobs": []} for word in words]
            reply["choices"][0]["logprobs"] = {"content": content}
        return reply


def test_log_probabilities_come_over_http_and_are_billed():
    with Scoring({"Odd": lambda text: odd(number(text))}) as provider:
        result = rlmc.run(keep_odd(provider.model("small")), ROWS, model=provider.model())
    assert numbers(result.value) == list(range(1, SIZE, 2))
    assert result.approximations[0]["cheap"] > 800
    assert result.usage.usd == pytest.approx(provider.billed.usd)


def objects(call):
    raise Reject(400, "invalid_request_error", "logprobs is not supported with this model.")


@pytest.mark.parametrize("before", [None, objects])
def test_a_server_with_no_probabilities_is_found_out_with_one_row(before):
    model, sent = watched(odd)
    with Provider({"Odd": True}, before) as provider:
        with pytest.raises(rlmc.Refused, match="gives no log-probabilities"):
            rlmc.run(keep_odd(provider.model()), ROWS, model=model)
        assert len(provider.rows) == 1 and not sent


def test_a_provider_known_to_have_none_is_refused_by_explain():
    with pytest.raises(rlmc.Refused, match="gives no log-probabilities"):
        rlmc.explain(keep_odd("anthropic/any-model"), ROWS, model=watched(odd)[0])


@pytest.mark.parametrize(
    ("kind", "tokens", "sure"),
    [
        (bool, ["1", {" yes": 0.5, " Yes": 0.2, "YES": 0.1, " no": 0.1, " maybe": 0.1}], 8 / 9),
        (bool, ["1", ".", " ", {"No": 0.6, "true": 0.2, "yes": 0.2}, "."], 0.6),
        (bool, [{"Yes": 0.7, "No": 0.3}], 0.7),
        (bool, ["```\n", "1", ":", {" yes": 0.8}, "\n```"], 0.8),
        (
            Literal["new york", "new delhi", "rome"],
            ["1", {" new": 0.8, " Rome": 0.2}, {" york": 0.75, " del": 0.25}],
            0.6,
        ),
        (Literal["a", "a b"], ["1", " a", {"\n": 0.6, " b": 0.4}], 0.6),
        (Literal[-1, 1], ["1", {" -": 0.7, " 1": 0.3}, "1"], 0.7),
    ],
)
def test_every_spelling_of_a_label_counts(kind, tokens, sure):
    def token(odds):
        odds = {odds: 1} if isinstance(odds, str) else odds
        others = tuple((word, math.log(p)) for word, p in odds.items())
        return Token(*others[0], others)

    task = Task("map", "Which?", ("text",), (Output("x", kind),), scored=True)
    form, tokens = Session(model=watched(odd)[0]).form(task), tuple(map(token, tokens))
    reply = Reply("".join(each.text for each in tokens), tokens=tokens)
    assert form.read([Item(('"row"',))], reply)[0][SURE] == pytest.approx(sure)


@pytest.mark.parametrize(
    ("outputs", "options", "cause"),
    [
        ({"x": bool}, {"accuracy": 1}, "No sample can promise"),
        ({"x": bool}, {"recall": 1.0, "precision": 0.9}, "Leave recall out"),
        ({"x": bool}, {"accuracy": 95}, "between 0 and 1"),
        ({"x": bool}, {"accuracy": 0.9, "confidence": 0}, "between 0 and 1"),
        ({"x": bool}, {}, "needs a target"),
        ({"x": str}, {"accuracy": 0.9, "cheap": None}, "choice among short labels"),
        ({"x": bool}, {"accuracy": 0.9, "cheap": "unbound"}, "--model unbound=NAME"),
        ({"x": bool}, {"accuracy": 0.9, "cheap": "main"}, "are both"),
        ({"x": bool}, {"accuracy": 0.9, "recall": 0.9}, "not both"),
        ({"x": Literal["a", "b"]}, {"recall": 0.9}, "yes-or-no"),
        ({"x": str}, {"accuracy": 0.9}, "choice among short labels"),
        ({"x": bool, "y": bool}, {"accuracy": 0.9}, "one output"),
    ],
)
def test_an_impossible_cascade_is_refused(outputs, options, cause):
    (model, sent), options = watched(odd), {"cheap": yes_or_no(fair), **options}
    with pytest.raises(rlmc.Refused, match=cause):
        rlmc.run(
            lambda P: P.documents().map_llm("Odd? {text}", **outputs).using(**options),
            ROWS,
            model=model,
            models={"main": model},
        )
    assert not sent
