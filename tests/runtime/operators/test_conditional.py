import pytest

import rlmc
from rlmc.testing import fake_model
from tests.runtime.scorers import number, rows, watched, yes_or_no

ROWS = [{"text": f"review {n}", "stars": n % 5 or None} for n in range(200)]


def sizes(P, when="stars <= 2"):
    return P.rows().map_llm("How long? {text}", size=int).using(when=when)


def expected(row):
    return len(row["text"]) if row["stars"] in (1, 2) else None


@pytest.mark.parametrize("when", ["stars <= 2", lambda row: row["stars"] in (1, 2)])
def test_other_rows_are_not_sent_and_keep_their_places(when):
    sent = []
    model = fake_model({"How long": lambda text: sent.append(text) or len(text)})
    result = rlmc.run(lambda P: sizes(P, when), ROWS, model=model)
    assert result.value == [row | {"size": expected(row)} for row in ROWS]
    assert sorted(sent) == sorted(row["text"] for row in ROWS if expected(row))
    assert result.usage.calls == 2 and not result.notes


def test_only_the_rows_that_are_sent_are_priced():
    model = fake_model({}, (1, 1))
    only = rlmc.explain(sizes, ROWS, model=model)

    def same(P):
        return P.rows().where("stars <= 2").map_llm("How long? {text}", size=int)

    assert only.estimate == rlmc.explain(same, ROWS, model=model).estimate
    assert "when stars <= 2" in str(only)


def test_it_reads_the_column_that_an_output_replaces():
    def program(P):
        return P.rows().map_llm("Stars? {text}", stars=int).using(when="stars is None")

    found = rlmc.run(program, ROWS[:2], model=fake_model({"Stars": 9})).value
    assert [row["stars"] for row in found] == [9, None]


def test_an_earlier_answer_that_only_it_reads_is_still_asked_for():
    def program(P):
        asked = P.rows().map_llm("Odd? {text}", odd=bool)
        return asked.map_llm("How long? {text}", size=int).using(when="odd").select("size")

    model = fake_model({"Odd": lambda text: text[-1] in "13579", "How long": len})
    long = [{"text": f"{'word ' * 300}{n}"} for n in range(4)]  # which would be fused
    assert [row["size"] for row in rlmc.run(program, long, model=model).value] == [None, 1501] * 2


def test_only_maps_with_the_same_condition_are_fused():
    long = [row | {"text": "word " * 300 + row["text"]} for row in ROWS[:10]]
    model = fake_model({"How long": len, "Empty": False}, (1, 1))
    for when, calls in ("stars <= 2", 1), ("stars > 2", 2):

        def both(P, w=when):
            return sizes(P).map_llm("Empty? {text}", empty=bool).using(when=w)

        result = rlmc.run(lambda P, both=both: both(P), long, model=model, cache=False)
        assert result.usage.calls == calls
        assert [row["size"] for row in result.value] == list(map(expected, long))
        assert sum(row["empty"] is False for row in result.value) == 4


def test_a_condition_that_raises_fails_its_row():
    def program(P):
        return sizes(P, "1 / (stars - 1) > 0")

    result = rlmc.run(program, ROWS[:3], model=fake_model({"How long": len}))
    assert [(f.operator, f.row["stars"]) for f in result.failures] == [("size", 1)]
    assert [row["size"] for row in result.partial] == [None, 8]


def test_mistakes_are_refused_with_their_line():
    def filtered(P):
        return P.rows().filter_llm("Rude? {text}").using(when="stars > 1")

    for program, said in (
        (lambda P: sizes(P, "star > 1"), "Did you mean 'stars'"),
        (lambda P: sizes(P, "text"), "when"),
        (filtered, "when goes with map_llm"),
    ):
        with pytest.raises(rlmc.Refused, match=rf"test_conditional.py:\d+: .*{said}"):
            rlmc.run(program, ROWS, model=fake_model({}))


def test_eval_gives_what_a_run_would():
    sent = []
    model = fake_model({"How long": lambda text: sent.append(text) or len(text)})
    table = [row | {"size": len(row["text"])} for row in ROWS[:10]]
    assert rlmc.evaluate(sizes, table, model=model).score.value == pytest.approx(0.4)
    assert len(sent) == 4
    with pytest.raises(rlmc.Refused, match="reads text, stars"):
        rlmc.evaluate(sizes, [{"text": "a", "size": 1}], model=model)


def test_a_cascade_is_about_the_rows_that_are_sent():
    model, sent = watched(lambda n: n % 2 == 1)
    cheap = yes_or_no(lambda n: 0.99 if n % 2 else 0.01)

    def program(P):
        odd = P.documents().map_llm("Odd? {text}", odd=bool)
        return odd.using(cheap=cheap, accuracy=0.9, when=lambda row: number(row["text"]) < 600)

    result = rlmc.run(program, rows(1000), model=model)
    assert [row["odd"] for row in result.value] == [False, True] * 300 + [None] * 400
    assert result.approximations[0]["rows"] == 600 > len(sent) and max(map(number, sent)) < 600
