"""Text that holds amounts."""

import pytest

import rlmc
from rlmc.testing import fake_model

PRICES = [{"price": "$900"}, {"price": "$1200"}]


def read(text, cast="float(x)"):
    return rlmc.run(lambda P: P.rows().select(x=cast), [{"x": text}])


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("$1200", 1200), ("$1,200", 1200), ("US$ 1,200.50", 1200.5), ("1.200,50 €", 1200.5)],
        *[("1 200,5", 1200.5), ("CHF 1'200", 1200), ("₹1,20,000", 120_000), ("12%", 12)],
        *[("($40)", -40), ("-$4", -4), ("$-4", -4), ("1,5", 1.5), ("1.200", 1.2), ("1e3", 1000)],
        *[("1.200.000", 1_200_000), ("0,125", 0.125)],
    ],
)
def test_float_reads_amounts(text, number):
    assert read(text).value == [{"x": number}]


@pytest.mark.parametrize("text", ["1,200", "€1.200", "1,2,3", "12 34", "(4", "$", "1.2.3", "$1.2k"])
def test_float_guesses_nothing(text):
    assert len(read(text).failures) == 1


def test_the_decimal_mark_settles_a_doubt():
    assert read("1,200", "float(x, '.')").value == read("1.200", "float(x, ',')").value
    assert read("1,200", "float(x, '.')").value == [{"x": 1200}]


@pytest.mark.parametrize(
    "program",
    [
        lambda P: P.rows().agg(most="max(price)"),
        lambda P: P.rows().sort("price").limit(1),
        lambda P: P.rows().where("price > '$1000'"),
        lambda P: P.rows().join(P.rows(), on="left.price < right.price"),
    ],
)
def test_ordering_amounts_as_text_is_pointed_out(program):
    for notes in (rlmc.run(program, PRICES).notes, rlmc.explain(program, PRICES).notes):
        assert "'$900'" in notes[0] and "price)." in notes[0] and "write float(" in notes[0]


def test_a_models_amounts_are_pointed_out_too():
    def program(P):
        return P.lines().map_llm("Price? {text}", price=str).agg(most="max(price)")

    result = rlmc.run(program, ["900", "1200"], model=fake_model({"Price?": "${}".format}))
    assert "float(price)" in result.notes[0]


def test_the_cast_gives_the_right_order_and_other_text_gets_no_warning():
    result = rlmc.run(lambda P: P.rows().agg(most="max(float(price))"), PRICES)
    assert (result.value, result.notes) == ([{"most": 1200}], [])
    for texts in (["08123", "90210"], ["owl", "wren"], ["2024-01-31", "2023-12-01"]):
        assert not rlmc.run(lambda P: P.lines().sort("text"), texts).notes
