from typing import Literal

import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider, Reject
from tests.tuning.world import TABLE, World, kinds


def test_scores_confusion_and_mistakes_agree_with_the_rows():
    with World() as world:
        evaluation = rlmc.evaluate(kinds, TABLE, model=world.model())
        macro = rlmc.evaluate(kinds, TABLE, metric="f1", model=world.model())
    [trial] = evaluation.trials
    assert (trial.score.metric, trial.score.value) == ("accuracy", pytest.approx(2 / 3))
    assert (trial.score.low, trial.score.high) == pytest.approx((0.54, 0.78), abs=0.02)
    assert trial.confusion == {
        "kind": {"spam": {"spam": 20, "ham": 20}, "ham": {"spam": 0, "ham": 20}}
    }
    assert [mistake.row for mistake in trial.mistakes] == list(range(2, 61, 3))
    assert 'row 2: kind labelled "spam", answered "ham": "voucher number 0"' in str(evaluation)
    assert macro.score.value == pytest.approx(2 / 3) and macro.usage.calls == 0
    assert macro.score.per_1000_rows == trial.score.per_1000_rows


def test_the_requests_are_those_of_a_run_and_hold_no_label():
    def chain(P):
        rows = P.lines().parse("{day}: {note}").derive(note="note.upper()")
        rows = rows.map_llm("Unrelated? {day}", other=bool).where("day != 'never'")
        return rows.map_llm("Gist. {note}", gist=str).filter_llm("Junk? {gist}").select("note")

    texts = [f"monday: prize {n}" for n in range(70)]
    with Provider({"Gist.": lambda note: note[:7], "Junk?": True}) as provider:
        options = {"model": provider.model(), "cache": False}
        assert len(rlmc.run(chain, texts, **options).value) == 70
        ran = sorted(call.prompt for call in provider.calls)
        provider.calls.clear()
        table = [{"text": text, "keep": "Yes"} for text in texts]
        assert rlmc.evaluate(chain, table, **options).score.value == 1
        assert sorted(call.prompt for call in provider.calls) == ran
        parsed = [{"note": "prize", "keep": 0}]
        assert rlmc.evaluate(chain, parsed, **options).score.value == 0


def test_operators_that_share_requests_in_a_run_share_them_here():
    def both(P):
        return P.rows().map_llm("Long? {text}", long=bool).filter_llm("Dull? {text}")

    table = [{"text": f"{'word ' * 300}{n}", "long": True, "filter": n < 2} for n in range(4)]
    with Provider({"Long?": True, "Dull?": True}) as provider:
        evaluation = rlmc.evaluate(both, table, model=provider.model())
    assert len(provider.calls) == 1
    assert evaluation.score.metric == "accuracy and f1"
    assert evaluation.score.value == pytest.approx((1 + 2 / 3) / 2)


def test_the_cost_per_thousand_rows_is_near_the_bill_for_a_thousand():
    rows = [{"text": f"prize number {n}", "kind": "spam"} for n in range(1000)]
    with Provider({"Sort": "spam"}) as provider:
        options = {"model": provider.model(), "cache": False}
        estimate = rlmc.evaluate(kinds, rows[:18], **options).score.per_1000_rows
        usage = rlmc.run(kinds, rows, **options).usage
    assert estimate.calls == usage.calls and estimate.usd == pytest.approx(usage.usd, rel=0.15)


def test_packs_are_really_asked_apart_and_the_last_one_that_loses_nothing_is_recommended():
    def tire(call):
        if len(call.rows) > 20 and call.body["model"] == "sim":
            call.reply = call.reply.replace("spam", "ham", 1)

    with World(after=tire) as world:
        options = {"model": world.model(), "compare": [world.model("big", price=(1, 8))]}
        evaluation = rlmc.evaluate(kinds, TABLE, packs=[30, 10, 20], **options)
    assert [len(call.rows) for call in world.calls] == ([10] * 6 + [20] * 3 + [30] * 2) * 2
    assert evaluation.recommended == {"openai/sim": 20, "openai/big": 30}
    costs = [trial.score.per_1000_rows.usd for trial in evaluation.trials]
    assert costs[0] > costs[1] > costs[2] and costs[3] == pytest.approx(4 * costs[0])


def test_a_pack_that_the_rows_cannot_fill_is_refused():
    with pytest.raises(rlmc.Refused, match="cannot fill a pack of 100"):
        rlmc.evaluate(kinds, TABLE, packs=[1, 100], model=fake_model({}))


def test_a_failed_row_counts_as_wrong_and_never_as_no():
    def refuse(call):
        if "bad" in call.rows:
            raise Reject(400, "content_filter")

    table = [{"text": t, "keep": t == "good"} for t in ("good", "bad", "dull")]
    with Provider({"Good?": lambda text: text == "good"}, before=refuse) as provider:
        evaluation = rlmc.evaluate(
            lambda P: P.rows().filter_llm("Good? {text}"), table, model=provider.model()
        )
    assert (evaluation.score.value, evaluation.score.failed) == (pytest.approx(2 / 3), 1)
    assert evaluation.trials[0].confusion["filter"]["no"]["(failed)"] == 1


def test_a_trial_that_is_cut_short_gives_no_score():
    with World() as world:
        evaluation = rlmc.evaluate(kinds, TABLE, model=world.model(), budget=rlmc.Budget(calls=1))
    assert (evaluation.stopped, evaluation.trials) == ("calls", [])
    with pytest.raises(rlmc.Incomplete, match="max-calls"):
        _ = evaluation.score


def test_labels_are_read_as_a_spreadsheet_writes_them(caplog):
    def several(P):
        return P.rows().map_llm(
            "Read. {text}", stars=Literal["1", "2"], kind=Literal["a", "b"], tags=list[str]
        )

    csv = 'text,stars,kind,tags\none,1, A ,"[""x"",""y""]"\ntwo,,b,\nthree,,,\n'
    model = fake_model({"Read.": {"stars": "1", "kind": "a", "tags": ["x"]}})
    evaluation = rlmc.evaluate(several, csv, model=model)
    assert evaluation.score.rows == 2 and "1 row with no label" in caplog.text
    assert evaluation.score.value == pytest.approx((1 + 1 / 2 + 2 / 3) / 3)
    assert [mistake.output for mistake in evaluation.trials[0].mistakes] == ["kind", "tags"]


def test_a_reduce_and_a_rank_are_scored_too():
    model = fake_model({"Join": " ".join, "Longest": len})
    groups = [{"text": ["red", "fox"], "summary": "Red fox"}, {"text": ["a"], "summary": "a b c"}]
    joined = rlmc.evaluate(lambda P: P.lines().reduce_llm("Join {text}"), groups, model=model)
    assert (joined.score.metric, joined.score.value) == ("overlap", 0.75)
    duels = [{"a": "long one", "b": "b", "better": "a"}, {"a": "a", "b": "bb", "better": "a"}]
    ranked = rlmc.evaluate(lambda P: P.lines().rank_llm("Longest {text}"), duels, model=model)
    assert ranked.score.value == 0.5


def test_a_metric_of_ones_own():
    def near(label, answer):
        return abs(label - answer) <= 1

    def stars(P):
        return P.rows().map_llm("Rate. {text}", stars=int)

    table, model = [{"text": str(n), "stars": n} for n in range(1, 6)], fake_model({"Rate.": 3})
    score = rlmc.evaluate(stars, table, metric=near, model=model).score
    assert (score.metric, score.value) == ("near", 0.6)
    with pytest.raises(rlmc.Error, match="from 0 to 1"):
        rlmc.evaluate(stars, table, metric=lambda label, answer: label, model=model)


@pytest.mark.parametrize("first", [{}, {"when": "text != 'b'"}])
def test_a_later_operator_can_read_the_agreement_of_votes(first):
    def program(P):
        rows = P.rows().map_llm("Rude? {text}", rude=bool).using(votes=3, **first)
        return rows.map_llm("Agreed? {text} {rude_agreement}", agreed=bool)

    model = fake_model({"Rude?": True, "Agreed?": lambda row: row["rude_agreement"] == 1})
    table = [{"text": "a", "agreed": True}, {"text": "b", "agreed": not first}]
    score = rlmc.evaluate(program, table, model=model).score
    assert (score.value, score.failed) == (1, 0)


@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.drop("size"),
        lambda rows: rows.rename(length="size"),
        lambda rows: rows.derive(size="0"),
    ],
)
def test_a_labelled_output_is_scored_though_a_later_step_removes_it(step):
    def program(P):
        rows = P.rows().map_llm("Describe. {text}", first=str, size=int)
        return step(rows).map_llm("A vowel? {first}", vowel=bool)

    describe = lambda text: {"first": text[0], "size": len(text)}  # noqa: E731
    model = fake_model({"Describe.": describe, "vowel?": lambda letter: letter in "aeiou"})
    table = [{"text": "owl", "size": 3, "vowel": True}, {"text": "wren", "size": 4, "vowel": False}]
    assert rlmc.evaluate(program, table, model=model).score.value == 1
