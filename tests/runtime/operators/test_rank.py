"""rank_llm."""

import random
import zlib
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider, Reject


def test_a_row_that_fails_leaves_its_place_in_the_top_to_the_next_best():
    def refuse(call):
        if any(set(row.values()) == {"3", "4"} for row in call.rows):
            raise Reject(400, "content_policy", "That is against the content policy.")

    def program(P):
        return P.documents().rank_llm("Best? {text}", k=2).using(on_error="null", pack=2)

    with Provider({"Best?": int}, before=refuse) as provider:
        for texts in list(permutations("1234"))[:6]:
            result = rlmc.run(program, list(texts), model=provider.model(), cache=False)
            assert not any(failure.row in result.value for failure in result.failures)


TEXTS = [f"remark {n}" for n in range(150)]


def score(text):
    return zlib.crc32(text.encode())


def ranking(k=None, **options):
    return lambda P: P.documents().rank_llm("Best? {text}", k=k).using(**options).select("text")


def texts_of(rows):
    return [row["text"] for row in rows]


def best(texts, k=None):
    return sorted(texts, key=score, reverse=True)[:k]


@settings(max_examples=25)
@given(st.integers(0, 400), st.none() | st.integers(1, 30), st.sampled_from([None, 4, 7]))
def test_lists_give_the_stable_order(count, k, pack):
    texts = [f"{n * 7919 % 50} {n % 300}" for n in range(count)]
    model = fake_model({"Best?": lambda text: int(text.split()[0])})
    found = rlmc.run(ranking(k, pack=pack), texts, model=model, cache=False).value
    first = {text: at for at, text in reversed(list(enumerate(texts)))}
    assert texts_of(found) == sorted(texts, key=lambda t: (-int(t.split()[0]), first[t]))[:k]


def test_lists_cost_less_than_pairs_as_explain_says_and_a_rerun_is_free():
    options = {"model": fake_model({"Best?": score}, (1, 8))}
    likely = rlmc.explain(ranking(), TEXTS, **options).estimate
    lists = rlmc.run(ranking(), TEXTS, **options)
    pairs = rlmc.run(ranking(), TEXTS, disable=["rank_by_lists"], cache=False, **options)
    assert texts_of(lists.value) == texts_of(pairs.value) == best(TEXTS)
    assert lists.usage.usd < pairs.usage.usd / 2 and likely.usd == pytest.approx(
        lists.usage.usd, 0.3
    )
    assert rlmc.explain(ranking(), TEXTS, **options).estimate.calls == 0
    assert rlmc.run(ranking(), TEXTS, **options).usage.calls == 0


def test_a_ranking_that_pairs_have_paid_for_is_not_asked_again():
    model = fake_model({"Best?": score})
    rlmc.run(ranking(5), TEXTS, model=model, disable=["rank_by_lists"])
    assert rlmc.run(ranking(5), TEXTS, model=model).usage.calls == 0


@pytest.mark.parametrize(
    "options", [{"pack": 1}, {"examples": [{"a": "x", "b": "y", "better": "a"}]}]
)
def test_pairs_remain_for_lone_rows_and_examples(options):
    with Provider({"Best?": score}) as provider:
        result = rlmc.run(ranking(**options), TEXTS[:6], model=provider.model())
    assert texts_of(result.value) == best(TEXTS[:6])
    assert all(row.keys() == {"a", "b"} for row in provider.rows)


def test_pairs_remain_for_a_tuned_instruction():
    program = rlmc.program(ranking())
    [(_, predictor)] = program.named_predictors()
    assert rlmc.explain(program, TEXTS, model=fake_model({})).rewrites
    predictor.signature = predictor.signature.with_instructions("Best? Say a or b.")
    assert not rlmc.explain(program, TEXTS, model=fake_model({})).rewrites


@pytest.mark.parametrize("often", [0.2, 1])
@pytest.mark.parametrize(
    "spoil", [lambda ids: ids[1:], lambda ids: [*ids, ids[0]], lambda ids: [*ids, "is", "worst"]]
)
def test_a_list_with_bad_ids_is_never_guessed_at(spoil, often):
    lots = random.Random(0)

    def after(call):
        if "Rank the rows" in call.prompt and lots.random() < often:
            call.reply = " ".join(spoil(call.reply.split()))

    with Provider({"Best?": score}, after=after) as provider:
        result = rlmc.run(ranking(), TEXTS[:70], model=provider.model())
    assert texts_of(result.value) == best(TEXTS[:70])
    assert any("compares pairs" in note for note in result.notes) == (often == 1)


@pytest.mark.parametrize("k", [None, 3])
def test_an_inconsistent_model_loses_and_repeats_no_row(k):
    lots = random.Random(0)
    found = rlmc.run(ranking(k), TEXTS, model=fake_model({"Best?": lambda _: lots.random()})).value
    assert len(set(texts_of(found))) == len(found) == (k or len(TEXTS))


def test_a_refused_row_is_the_only_one_that_fails():
    [bad] = best(TEXTS[:60], 1)

    def refuse(call):
        if f'"{bad}"' in call.prompt:
            raise Reject(400, "content_policy", "That is against the content policy.")

    with Provider({"Best?": score}, before=refuse) as provider:
        result = rlmc.run(ranking(3, on_error="null"), TEXTS[:60], model=provider.model())
    assert [failure.row["text"] for failure in result.failures] == [bad]
    assert texts_of(result.value) == best(TEXTS[:60], 4)[1:]


@pytest.mark.parametrize("calls", [3, 18, 24])
def test_a_stopped_ranking_gives_only_what_is_sure_to_come_first(calls):
    model = fake_model({"Best?": score})
    result = rlmc.run(ranking(), TEXTS, model=model, budget=rlmc.Budget(calls=calls))
    assert result.stopped and texts_of(result.partial) == best(TEXTS, len(result.partial))


def test_small_groups_share_requests_and_come_in_first_seen_order():
    rows = [{"film": -(n % 50), "text": text} for n, text in enumerate(TEXTS)]
    result = rlmc.run(
        lambda P: P.rows().rank_llm("Best? {text}", k=1, by="film"),
        rows,
        model=fake_model({"Best?": score}),
    )
    assert texts_of(result.value) == [best(TEXTS[n::50])[0] for n in range(50)]
    assert result.usage.calls == 9
