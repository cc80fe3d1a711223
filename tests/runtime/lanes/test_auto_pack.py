"""`pack="auto"`: shrink for a model that tires, and not for one that is only noisy."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

import rlmc
from rlmc.statistics.tails import sign_test
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.runtime.moody import (
    Moody,
    accuracy,
    erring,
    kind,
    label,
    noisy,
    number,
    tickets,
    tiring,
)

ROWS = tickets(600)


def chosen(result):
    [note] = [note for note in result.notes if note.startswith('pack="auto" chose')]
    return int(found[1]) if (found := re.search(r"chose packs of (\d+)", note)) else 1


def run(stand_in, rows=ROWS, program=None, **options):
    return rlmc.run(program or label(pack="auto"), rows, model=stand_in.model, **options)


def test_the_sign_test_counts_only_differences():
    assert sign_test([1, 2, 0, 0, 1]) == 1 / 8
    assert sign_test([1, -1, 1]) == 1 / 2
    assert sign_test([0]) == 1


@pytest.mark.parametrize("seed", range(3))
def test_it_tells_tiring_from_noise(seed):
    assert chosen(run(tiring(noise=0.05), tickets(250), seed=seed)) <= 12
    assert chosen(run(noisy(0.1), tickets(250), seed=seed)) == 50


def test_a_tiring_model_is_given_packs_that_it_can_manage():
    result = run(stand_in := tiring())
    assert (accuracy(result), chosen(result)) == (1, 12)
    figures = re.findall(
        r"(\d+)% \((\d+)% to (\d+)%\) in packs of (\d+)(, which do)?", result.notes[0]
    )
    assert [(int(size), bool(harm)) for *_, size, harm in figures] == [
        (50, True),
        (25, True),
        (12, False),
        (5, False),
    ]
    assert all(int(low) < int(share) <= int(high) for share, low, high, *_ in figures)
    # The sample's rows are in four trials and once alone, and are not asked about again.
    lone = sum(len(pack) == 1 for pack in stand_in.packs)
    assert sum(map(len, stand_in.packs)) <= 600 + 4 * lone


@pytest.mark.parametrize(
    "stand_in",
    [
        erring(lambda position, size: 0.25 if size > 1 else 0),
        Moody(lambda v, _, pack: {"kind": "other" if len(pack) > 1 else kind(v[0])}),
    ],
    ids=["noisier", "swayed"],
)
def test_a_model_that_any_pack_harms_is_asked_alone(stand_in):
    result = run(stand_in, tickets(210))
    assert (accuracy(result), chosen(result)) == (1, 1)


@pytest.mark.parametrize("shots", [0, 25])
def test_the_check_adds_at_most_a_quarter_on_5000_rows(shots):
    examples = [{"text": text, "kind": kind(text)} for text in tickets(shots)]
    rows, model = tickets(5000), fake_model({"about": kind}, price=(0.25, 2))
    usual = rlmc.explain(label(examples=examples), rows, model=model).estimate
    # A sample's cost does not depend on how many rows follow it. This model has all sizes tried.
    stand_in, program = tiring(after=5), label(pack="auto", examples=examples)
    checked = run(stand_in, tickets(201), program)
    assert chosen(checked) == 5
    rest = 201 - sum(len(pack) == 1 for pack in stand_in.packs)
    after = rlmc.explain(label(pack=5, examples=examples), tickets(rest), model=model).estimate
    assert checked.usage.usd - after.usd < (0.25 + (201 - rest) / 5000) * usual.usd


@pytest.mark.parametrize("make", [tiring, lambda: noisy(0.1)])
def test_a_rerun_is_free_and_says_the_same(make):
    stand_in = make()
    first, again = run(stand_in), run(stand_in)
    assert (again.value, again.notes, again.usage.calls) == (first.value, first.notes, 0)
    assert rlmc.explain(label(pack="auto"), ROWS, model=stand_in.model).estimate.calls == 0
    more = run(stand_in, tickets(1200, start=600))
    assert more.usage.calls == 600 // chosen(first)


def test_answers_from_harmful_packs_are_never_reused_in_silence():
    stand_in = tiring()
    assert accuracy(run(stand_in, program=label())) < 0.85
    checked = run(stand_in)
    assert accuracy(checked) == 1
    assert "cached from larger packs are not used" in checked.notes[0]
    for pack in (None, 10):
        [note] = run(stand_in, program=label(pack=pack)).notes
        assert "packs of more than 12 rows harm the answers of kind" in note
    assert note in rlmc.explain(label(pack=10), ROWS, model=stand_in.model).notes


def test_answers_from_harmless_packs_are_reused():
    stand_in = noisy(0)
    run(stand_in, program=label())
    stand_in.packs.clear()
    run(stand_in)
    assert len({row for pack in stand_in.packs for row in pack}) <= 200


def test_a_finding_that_cannot_be_read_is_made_again_for_nothing(tmp_path):
    stand_in = tiring()
    first = run(stand_in, cache=tmp_path)
    db = sqlite3.connect(tmp_path / "answers.sqlite")
    with db:
        assert db.execute("UPDATE answers SET answer = '[{}]' WHERE answer LIKE '[%'").rowcount == 1
    db.close()
    again = run(stand_in, cache=tmp_path)
    assert (again.value, again.usage.calls) == (first.value, 0)


def test_much_longer_rows_are_checked_again():
    def say(values, position, pack):
        return {"kind": "other" if len(values[0]) > 100 and position >= 12 else kind(values[0])}

    stand_in = Moody(say)
    assert chosen(run(stand_in, tickets(250))) == 50
    assert chosen(run(stand_in, ["so " * 30 + text for text in tickets(250)])) == 12


def test_numbers_are_compared_by_distance():
    def scorer(spread):
        def say(values, position, pack):
            return {"x": round(number(values[0]) + spread(position) * pack.luck(*values), 3)}

        return Moody(say)

    def program(P):
        return P.lines().map_llm("How much? {text}", x=float)

    rows = tickets(250)
    assert chosen(run(scorer(lambda at: 2), rows, program, pack="auto")) == 50
    assert chosen(run(scorer(lambda at: 2 if at < 12 else 20), rows, program, pack="auto")) <= 12


def test_filters_that_are_ordered_by_a_trial_are_each_checked_once():
    def say(values, position, pack):
        return {"keep": number(values[0]) % 5 > 0 and position < 12}

    def program(P):
        return P.lines().filter_llm("One? {text}").filter_llm("Two? {text}").count()

    result = run(Moody(say), program=program, pack="auto")
    assert result.value == 480
    assert sum("chose packs of 12" in note for note in result.notes) == 2


@pytest.mark.parametrize(("after", "size"), [(15, 15), (60, 60)])
def test_a_join_shrinks_its_blocks_if_they_lose_matches(after, size):
    def say(values, position, pack):
        return {"match": values[0] == values[1] and position < after}

    def program(P):
        return P.lines().join_llm(P.lines(), "The same? {left.text} {right.text}").count()

    stand_in = Moody(say)
    result = run(stand_in, tickets(60), program, pack="auto")
    assert (result.value, chosen(result)) == (60, size)
    assert run(stand_in, tickets(60), program, pack="auto").usage.calls == 0


def test_votes_are_taken_in_packs_of_the_size_that_was_found():
    result = run(tiring(), program=label(pack="auto", votes=3))
    assert (accuracy(result), chosen(result)) == (1, 12)
    assert {row["kind_agreement"] for row in result.value} == {1}


def test_a_few_rows_are_asked_alone_and_a_limit_pays_for_no_check():
    stand_in = tiring()

    def program(P):
        return label(pack="auto")(P).where("kind == 'billing'").limit(2)

    expected = rlmc.explain(program, tickets(5000), model=stand_in.model).estimate
    result = run(stand_in, tickets(5000), program)
    assert {len(pack) for pack in stand_in.packs} == {1}
    assert result.usage.calls < 30
    assert 5 < expected.calls < 30
    assert "each row goes alone" in result.notes[0]


def test_a_stream_that_is_left_early_pays_for_little():
    stand_in = tiring()
    with closing(rlmc.stream(label(pack="auto"), tickets(20_000), model=stand_in.model)) as rows:
        first = [row for row, _ in zip(rows, range(250), strict=False)]
    assert all(row["kind"] == kind(row["text"]) for row in first)
    assert len({row for pack in stand_in.packs for row in pack}) < 2000


def test_a_budget_that_ends_in_the_check_keeps_what_was_paid_for():
    stand_in = tiring()
    cut = run(stand_in, budget=rlmc.Budget(calls=60))
    assert (cut.stopped, cut.usage.calls, len(cut.partial), accuracy(cut)) == ("calls", 60, 60, 1)
    assert accuracy(run(stand_in)) == 1


def test_explain_prices_the_check():
    stand_in = noisy(0.05)
    explained = rlmc.explain(label(), ROWS, model=stand_in.model, pack="auto")
    spent = run(stand_in, program=label(), pack="auto").usage
    assert explained.estimate.calls == pytest.approx(spent.calls, abs=2)
    assert explained.estimate.usd == pytest.approx(spent.usd, rel=0.15)
    assert explained.worst.calls > 600
    assert any("includes the check" in note for note in explained.notes)


@pytest.mark.parametrize(
    ("build", "why"),
    [
        (lambda q: q.map_llm("Say. {text}", x=str), "free answers"),
        (lambda q: q.reduce_llm("Say. {text}"), "only maps, filters and joins"),
        (lambda q: q.join_llm(q, "No. {left.text} {right.text}", best=True), "judge each pair"),
    ],
)
def test_it_says_why_it_cannot_check(build, why):
    options = {"model": fake_model({"Say": "so", "No": False}), "pack": "auto"}
    result = rlmc.run(lambda P: build(P.lines()), tickets(9), **options)
    assert result.usage.calls == 1
    [note] = result.notes
    assert why in note
    assert note in rlmc.explain(lambda P: build(P.lines()), tickets(9), **options).notes


def test_an_operator_that_gives_a_size_keeps_it():
    result = run(noisy(0), program=label(pack=30), pack="auto")
    assert (result.usage.calls, result.notes) == (20, [])


def test_evaluate_scores_the_size_that_a_run_found():
    stand_in, table = tiring(), [{"text": text, "kind": kind(text)} for text in tickets(100)]

    def score():
        return rlmc.evaluate(label(pack="auto"), table, model=stand_in.model).trials[0].score.value

    assert score() < 0.9
    run(stand_in, tickets(900, start=600))
    assert score() == 1


def test_the_flag(command, save):
    program = save("odd.py", "main = lambda P: P.lines().filter_llm('Odd? {text}').count()")
    rows = save("rows.txt", "\n".join(tickets(210)))
    with Provider({"Odd?": lambda text: number(text) % 2 == 1}) as provider:
        status, out, _ = command(
            "run", f"{program}:main", rows, *provider.flags(), "--pack", "auto", "--json"
        )
    assert (status, json.loads(out)["value"]) == (0, 105)
    assert "chose packs of 50" in json.loads(out)["notes"][0]


def test_any_other_word_is_refused():
    for program, options in [(label(pack="Auto"), {}), (label(), {"pack": "Auto"})]:
        with pytest.raises(rlmc.Refused, match="'auto'"):
            rlmc.run(program, ROWS, **options)
