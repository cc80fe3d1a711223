"""`explode` with several lists."""

import rlmc

ROWS = [{"a": [1, 2], "b": ["x", "y"]}, {"a": None, "b": []}]


def paired(P):
    return P.rows().explode("a", "b")


def test_lists_are_paired_item_by_item():
    assert rlmc.run(paired, ROWS).value == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]


def test_a_later_step_sees_the_items_of_each_list():
    found = rlmc.run(lambda P: paired(P).where("b == 'y'").select("a"), ROWS)
    assert found.value == [{"a": 2}]


def test_lists_of_different_lengths_fail_their_row():
    result = rlmc.run(paired, [*ROWS, {"a": [3], "b": ["x", "y"]}])
    assert [row["a"] for row in result.partial] == [1, 2]
    [failure] = result.failures
    assert "same length, not 1 and 2" in str(failure)
