from collections import Counter

import pytest

import rlmc
from tests.runtime.scorers import number, rows, watched


def drawn(program, size=1000, **options):
    found = rlmc.run(program, rows(size), cache=False, **options).value
    return [number(row["text"]) for row in found]


def test_a_sample_is_seeded_in_order_and_grows_by_adding_rows():
    ten = drawn(lambda P: P.documents().sample(10, seed=4))
    assert ten == sorted(set(ten)) == drawn(lambda P: P.documents().sample(10), seed=4)
    assert len(ten) == 10 and ten != drawn(lambda P: P.documents().sample(10, seed=5))
    assert set(ten) < set(drawn(lambda P: P.documents().sample(20, seed=4)))


@pytest.mark.parametrize(("n", "kept"), [(0, []), (9, [0, 1, 2])])
def test_the_ends(n, kept):
    assert drawn(lambda P: P.documents().sample(n), 3) == kept


def test_every_row_is_as_likely_even_in_a_sample_of_a_sample():
    def program(P):
        return {
            str(seed): P.documents().sample(2, seed=seed).sample(1, seed=seed)
            for seed in range(300)
        }

    found = rlmc.run(program, rows(3), cache=False).value
    assert all(75 <= n <= 125 for n in Counter(row["text"] for [row] in found.values()).values())


def test_a_sample_moves_below_a_map_but_no_condition_moves_below_a_sample():
    def program(P):
        odd = P.documents().map_llm("Odd? {text}", odd=bool).sample(20)
        return odd.map_llm("Again? {text}", again=bool).where("text.endswith('1')")

    model, sent = watched(lambda n: n % 2 == 1)
    found = drawn(program, 300, model=model)
    assert 0 < len(set(sent)) <= 20
    assert found == drawn(program, 300, model=model, disable=["push_limits", "push_filters"])


def test_a_trial_samples_each_input_and_says_so():
    def program(P):
        return {name: P[name].documents().filter_llm("Keep? {text}").count() for name in "ab"}

    (model, sent), inputs = watched(lambda n: True), {"a": rows(500), "b": rows(3)}
    assert rlmc.explain(program, inputs, model=model, sample=7).estimate.calls <= 2
    result = rlmc.run(program, inputs, model=model, sample=7)
    assert result.value == {"a": 7, "b": 3} and len(sent) <= 10
    assert [each["kind"] for each in result.approximations] == ["sample"]


def test_a_failed_row_before_a_sample_is_still_reported():
    result = rlmc.run(lambda P: P.documents().parse("row {n}", n=int).sample(1), [*rows(50), "?"])
    assert len(result.failures) == 1 and len(result.partial) == 1
