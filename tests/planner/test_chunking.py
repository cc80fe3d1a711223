"""Where a chunk is said to stand, when its text has been through a union."""

import pytest

import rlmc

TEXT = "An owl hoots.\nA wren sings. It is small.\n" * 3
OTHERS = {
    "a table": lambda P: P["table"].rows().select("text"),
    "a table with its own line": lambda P: P["table"].rows(),
    "a changed text": lambda P: P["text"].documents().derive(text="text.upper()"),
    "a changed line": lambda P: P["text"].documents().derive(line="99"),
}
STEPS = {
    "directly": lambda rows: rows,
    "after a select": lambda rows: rows.select("text", "line", "offset"),
    "after chunks": lambda rows: rows.chunks("text", 24),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
@pytest.mark.parametrize("other", OTHERS.values(), ids=OTHERS)
def test_each_part_of_a_union_is_cut_as_it_would_be_alone(save, other, step):
    inputs = {"text": rlmc.load(save("a.txt", TEXT)), "table": [{"text": TEXT, "line": 1}]}

    def after(P):
        return step(P["text"].documents().union(other(P))).chunks("text", 12)

    def before(P):
        def cut(rows):
            return (rows if step is STEPS["after a select"] else step(rows)).chunks("text", 12)

        return cut(P["text"].documents()).union(cut(other(P)))

    found, expected = (rlmc.run(program, inputs).value for program in (after, before))
    assert len({row["offset"] for row in found}) > 2
    assert found == [{name: row[name] for name in found[0]} for row in expected]
    assert {type(row["text"]) for row in found} == {str}
