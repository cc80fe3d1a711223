"""A trial gives no row that the full run would not give, or says that it may."""

import pytest

import rlmc
from rlmc.testing import fake_model

INPUTS = {"a": [{"k": n} for n in range(60)], "b": [{"k": n, "v": "x"} for n in range(59, 9, -1)]}
ASK = "Same? {left.k} {right.k}"
MODEL = fake_model({"Same?": lambda a, b: a == b, "Any?": True})
JOINS = {
    "anti": lambda a, b: a.join(b, on="k", how="anti"),
    "left": lambda a, b: a.join(b, on="k", how="left"),
    "itself": lambda a, b: a.join(a.derive(k="k + 10"), on="k", how="anti"),
    "nested": lambda a, b: a.join(a.join(b, on="k"), on="k", how="anti"),
    "by a model": lambda a, b: a.join_llm(b, ASK, how="anti"),
}


def tried(join, **options):
    return rlmc.run(lambda P: join(P["a"].rows(), P["b"].rows()), INPUTS, model=MODEL, **options)


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS)
def test_a_row_is_not_called_unmatched_because_its_partner_was_not_drawn(join):
    drawn = {row["k"] for row in tried(lambda a, b: a, sample=20).value}
    result = tried(join, sample=20)
    assert result.value and result.value == [r for r in tried(join).value if r["k"] in drawn]
    assert "reads all of its right side" in result.approximations[0]["message"]


def test_the_best_partner_is_the_best_of_all():
    assert len(tried(lambda a, b: b.join_llm(a, ASK, best=True), sample=5).value) == 5


@pytest.mark.parametrize(
    "join",
    [
        lambda a, b: a.join(b, on="k", how="outer"),
        lambda a, b: a.join(b.filter_llm("Any? {k}").using(pack=1), on="k", how="anti"),
        lambda a, b: a.join(b.derive(w=lambda row: "may be paid for"), on="k", how="left"),
    ],
)
def test_a_side_that_would_cost_too_much_stays_sampled_and_the_result_says_so(join):
    result = tried(join, sample=5)
    assert len(result.value) <= 10 and result.usage.calls <= 5
    assert "may not be in the full result" in result.approximations[0]["message"]
