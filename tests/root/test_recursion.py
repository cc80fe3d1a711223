"""Children have their own P and draw on their parent's budget."""

import rlmc

SPLIT = "Final = sum(rlm('Add.', context=part, returns=int) for part in P.split('|'))"
NUMBERS = "|".join(f"{n} {n + 1};{n + 2} {n + 3}" for n in range(0, 40, 4))


def test_a_tree_of_children_finishes_with_one_request_at_a_time(scripted):
    children = {
        "Add.": [SPLIT.replace("Add.", "Total.").replace("|", ";")],
        "Total.": ["Final = sum(map(int, P.split()))"],
    }
    models = scripted(SPLIT, children=children)
    result = models.ask(NUMBERS, concurrency=1)
    assert result.value == sum(range(40))
    assert [result.details[name] for name in ("turns", "subcalls", "children")] == [1, 30, 30]
    first = result.details["transcript"]["turns"][0]["children"][0]
    assert (first["answer"], len(first["turns"][0]["children"])) == ("6", 2)


def test_a_child_at_the_greatest_depth_can_ask_no_model(scripted):
    children = {"Add.": ["rlm('Add.', context=P)", "Final = {'size': len(P)}"]}
    models = scripted("Final = rlm('Add.', context=['ab', 'c'])", children=children)
    result = models.ask(max_depth=1)
    assert (result.value, result.details["children"]) == ('{"size":4}', 1)
    assert "No model can be asked" in models.told[-1]


def test_a_prompt_too_long_for_the_model_starts_a_child(scripted):
    models = scripted("Final = rlm('Count. ' + P)", children={"too long": ["Final = P.count('x')"]})
    result = models.ask("x " * 20_000, model=models.model(context=4000))
    assert (result.value, result.details["children"], models.reads) == ("20000", 1, [])


def test_a_child_that_runs_out_of_turns_is_an_error_in_its_parent(scripted):
    children = {"Add.": ["print(1)", "print(2)", "Final = 7"]}
    models = scripted("Final = rlm('Add.', context=P)", "Final = 'mine'", children=children)
    assert models.ask(max_iterations=2).value == "mine"
    assert "ran out of turns. Its best guess: 7" in models.told[-1]


def test_children_share_one_budget(scripted):
    models = scripted(SPLIT, "Final = 'cut short'", children={"Add.": ["n = 1", "Final = n"]})
    result = models.ask(NUMBERS, budget=rlmc.Budget(calls=12))
    assert (result.stopped, result.partial, len(models.calls)) == ("calls", "cut short", 12)
