import json

import dspy
import pytest

import rlmc
from rlmc.cli.main import main
from rlmc.testing import fake_model
from tests.provider import Reject
from tests.tuning.world import HINT, TABLE, World, has_demos, is_run, kinds

LABELS = {row["text"]: row["kind"] for row in TABLE}


@pytest.mark.parametrize(
    "optimizer", ["search", "bootstrap", "random-search", "mipro", "gepa", "simba", "copro"]
)
def test_each_optimizer_improves_the_packed_prompt_within_one_account(optimizer, capsys):
    original = rlmc.program(kinds)
    with World(from_demos=optimizer in ("search", "bootstrap", "random-search")) as world:
        tuning = rlmc.tune(original, TABLE, optimizer=optimizer, model=world.model())
        assert tuning.usage.calls == world.billed.calls < 40
        assert tuning.usage.usd == pytest.approx(world.billed.usd)
        assert all(len(call.rows) >= 14 for call in world.calls if is_run(call))
        rows = rlmc.run(tuning.program, [{"text": "a new voucher"}], model=world.model()).value
    assert rows[0]["kind"] == "spam"
    assert (tuning.stopped, tuning.after.value, tuning.after.rows) == (None, 1, 18)
    assert tuning.before.low < tuning.before.value < tuning.before.high < 1
    assert tuning.after.low < 1 and tuning.gain[0] > 0
    assert tuning.after.per_1000_rows.usd > tuning.before.per_1000_rows.usd
    assert all(LABELS[d["text"]] == d["kind"] for d in tuning.changes[0].demos)
    assert (original.predictors()[0].demos, capsys.readouterr().out) == ([], "")


def test_held_out_rows_and_their_twins_are_seen_only_first_and_last():
    table = [{**row, "id": n} for n, row in enumerate(TABLE * 2)]
    with World() as world:
        rlmc.tune(kinds, table, optimizer="mipro", model=world.model(), cache=False)
    first, *between, last = world.calls
    assert first.rows == last.rows
    assert not any(
        f'{text}"' in c.prompt or f"{text}'" in c.prompt for text in first.rows for c in between
    )


def test_gepa_is_told_what_each_row_should_have_been():
    with World(from_demos=False) as world:
        rlmc.tune(kinds, TABLE, optimizer="gepa", model=world.model())
    [reflection] = [call.prompt for call in world.calls if not is_run(call)]
    assert "voucher number" in reflection
    assert 'the answer was "ham", and should be "spam"' in reflection.replace('\\"', '"')


def test_an_optimizer_that_keeps_wrong_answers_cannot_make_them_demos():
    def careless(metric):
        return dspy.BootstrapFewShot(max_bootstrapped_demos=14, max_labeled_demos=0)

    with World() as world:
        tuning = rlmc.tune(kinds, TABLE, optimizer=careless, model=world.model())
    demos = tuning.changes[0].demos
    assert demos and all(LABELS[demo["text"]] == demo["kind"] for demo in demos)
    assert not any("voucher" in demo["text"] for demo in demos)


def test_the_users_instruction_wins_and_no_demos_are_added_for_nothing():
    candidates = ["Try harder.", f"{HINT} {{text}}"]
    with World() as world:
        tuning = rlmc.tune(kinds, TABLE, instructions=candidates, model=world.model())
    assert [(c.before, c.after, c.demos) for c in tuning.changes] == [
        ("Sort this message.", HINT, [])
    ]
    assert f"- Sort this message.\n+ {HINT}" in str(tuning)


def test_the_original_is_kept_if_nothing_beats_it():
    with World(from_demos=False) as world:
        tuning = rlmc.tune(kinds, TABLE, model=world.model())
    assert tuning.candidates and not tuning.changes and not tuning.program.predictors()[0].demos
    assert "Nothing beat the original" in str(tuning)


def test_a_winner_that_loses_on_the_held_out_rows_is_not_kept():
    def spoil(call):
        if HINT in call.prompt and call.rows == world.calls[0].rows:
            call.reply = call.reply.replace("spam", "ham")

    with World(after=spoil) as world:
        tuning = rlmc.tune(kinds, TABLE, instructions=[HINT], model=world.model())
    assert tuning.after.value < tuning.before.value and not tuning.changes
    assert "did not beat the original" in str(tuning)


def test_a_prompt_that_makes_a_row_fail_cannot_win():
    def refuse(call):
        if HINT in call.prompt and world.calls[1].rows[0] in call.rows:
            raise Reject(400, "content_filter")

    with World(before=refuse, from_demos=False) as world:
        assert not rlmc.tune(kinds, TABLE, instructions=[HINT], model=world.model()).changes


@pytest.mark.parametrize(
    ("optimizer", "cap"),
    [
        ("search", {"calls": 0}),
        ("search", {"seconds": 0}),
        ("search", {"usd": 0.0016}),
        ("gepa", {"calls": 5}),
        ("simba", {"tokens": 6000}),
        ("copro", {"calls": 5}),
        ("mipro", {"usd": 0.0016}),
    ],
)
def test_running_out_is_reported_and_the_cap_holds(optimizer, cap):
    [(unit, most)] = cap.items()
    with World(from_demos=False) as world:
        options = {"model": world.model(), "budget": rlmc.Budget(**cap)}
        tuning = rlmc.tune(kinds, TABLE, optimizer=optimizer, **options)
    assert getattr(world.billed, unit, len(world.calls)) <= most
    assert tuning.stopped == unit and "Cut short" in str(tuning)


def test_running_out_keeps_enough_to_check_the_best_so_far():
    candidates = [f"{HINT} {n}" for n in range(20)]
    with World() as world, rlmc.Budget(calls=9):
        tuning = rlmc.tune(kinds, TABLE, instructions=candidates, model=world.model())
    assert (tuning.stopped, tuning.after.value) == ("calls", 1)
    assert tuning.changes[0].after == candidates[0] and len(world.calls) <= 9


def test_the_default_cap_is_for_all_the_runs_together():
    with World(from_demos=False) as world:
        tuning = rlmc.tune(kinds, TABLE, model=world.model(price=(300, 600)))
    assert tuning.stopped == "usd" and 0.2 < tuning.usage.usd <= 1


def test_a_model_with_no_price_is_refused_only_under_the_users_own_cap_in_dollars():
    with World(from_demos=False) as world:
        options = {"model": world.model(price=None), "optimizer": "gepa"}
        with pytest.raises(rlmc.Refused, match="No price"):
            rlmc.tune(kinds, TABLE, budget=rlmc.Budget(usd=1), **options)
        assert not world.calls
        for writer in (None, world.model("writer")):
            tuning = rlmc.tune(kinds, TABLE, prompt_model=writer, cache=False, **options)
            assert (tuning.stopped, tuning.after.value) == (None, 1)
            assert bool(tuning.usage.usd) == bool(writer)


def test_labels_that_name_no_column_are_refused():
    with pytest.raises(rlmc.Refused, match="labels is a column"):
        rlmc.tune(kinds, TABLE, labels={"kind": ["spam", "ham"]}, model=fake_model({}))


def test_what_was_found_survives_an_optimizer_that_returns_something_else(caplog):
    class Forgetful:
        def compile(self, student, trainset):
            pass

    with World() as world:
        options = {"instructions": [HINT], "model": world.model()}
        tuning = rlmc.tune(kinds, TABLE, optimizer=lambda metric: Forgetful(), **options)
    assert (tuning.stopped, tuning.after.value) == ("optimizer", 1)
    assert "returned None" in caplog.text


def test_what_was_found_survives_an_optimizer_that_fails(caplog):
    def broken(metric):
        raise RuntimeError("no luck")

    with World() as world:
        options = {"optimizer": broken, "instructions": [HINT], "model": world.model()}
        tuning = rlmc.tune(kinds, TABLE, **options)
    assert (tuning.stopped, tuning.after.value) == ("optimizer", 1) and "no luck" in caplog.text


def test_a_prompt_model_that_is_turned_away_does_not_look_like_success(caplog):
    def refuse(call):
        if not is_run(call):
            raise Reject(401, "invalid_api_key")

    with World(before=refuse) as world:
        tuning = rlmc.tune(kinds, TABLE, optimizer="gepa", model=world.model())
    assert tuning.stopped == "provider" and sum(not is_run(call) for call in world.calls) <= 2


def test_an_interrupt_keeps_the_best_so_far():
    def impatient(metric):
        raise KeyboardInterrupt

    with World() as world:
        options = {"optimizer": impatient, "instructions": [HINT], "model": world.model()}
        tuning = rlmc.tune(kinds, TABLE, **options)
    assert (tuning.stopped, tuning.after, tuning.changes[0].after) == ("interrupt", None, HINT)
    assert "not checked" in str(tuning)


def test_a_join_is_tuned_from_labelled_pairs():
    def pairs(P):
        return P["a"].rows().join_llm(P["b"].rows(), "Same? {left.name} {right.name}")

    def rules(taught):
        return {"": lambda a, b: a.split()[1] == b.split()[1] and (taught or "0" in a)}

    table = [
        {"left.name": f"item {n}", "right.name": f"thing {n + n % 2}", "match": n % 2 == 0}
        for n in range(40)
    ]
    with World(rules) as world:
        tuning = rlmc.tune(pairs, table, model=world.model())
    assert tuning.before.metric == "f1" and tuning.before.value < tuning.after.value == 1
    assert has_demos(world.calls[-1])


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ([{"text": row["text"]} for row in TABLE], {}, "No column holds labels"),
        (TABLE, {"labels": "knid"}, "Did you mean 'kind'"),
        (TABLE, {"labels": {"sort": "kind"}}, "no output 'sort'"),
        ([{"body": "a", "kind": "ham"}], {}, "kind reads text"),
        ([{"kind": "ham"}], {}, "only labels"),
        ([*TABLE, {"text": "a", "kind": "eggs"}], {}, "Row 61 has the label 'eggs'"),
        (TABLE[:9] * 3, {}, "at least 10 different"),
        ([row for row in TABLE if row["kind"] == "ham"], {}, "Every label"),
        ([], {}, "no rows"),
        ("labels.csv", {}, "rlmc.load"),
        (TABLE, {"holdout": 0.99}, "too few"),
        (TABLE, {"holdout": 30}, "a share"),
        (TABLE, {"sample": 20}, "sample does not apply to tune"),
        (TABLE, {"metric": "auc"}, "no metric"),
        (TABLE, {"optimizer": "gpea"}, "Did you mean 'gepa'"),
        (TABLE, {"instructions": "One."}, "a list"),
        (TABLE, {"optimizer": "gepa", "prompt_model": "local/google/flan-t5-base"}, "can write"),
        (TABLE, {"optimizer": "gepa", "prompt_model": "openai/unknown"}, "price|API key"),
    ],
)
def test_mistakes_are_refused_before_anything_is_spent(table, options, cause):
    with World() as world, pytest.raises(rlmc.Refused, match=cause):
        rlmc.tune(kinds, table, model=world.model(), **options)
    assert not world.calls


def test_a_program_with_no_model_has_nothing_to_tune():
    with pytest.raises(rlmc.Refused, match="asks no model"):
        rlmc.tune(lambda P: P.rows(), TABLE, model=fake_model({}))
    with pytest.raises(rlmc.Refused, match="DSPy optimizer"):
        rlmc.tune(rlmc.Root(), TABLE, model=fake_model({}))


PROGRAM = """
import rlmc

@rlmc.program
def junk(P):
    return P.lines().filter_llm("Is it junk? {text}").count()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk.py").write_text(PROGRAM)
    (tmp_path / "new.txt").write_text("a voucher\na lunch\n")
    rows = "".join(f"{row['text']},{row['kind']}\n" for row in TABLE)
    (tmp_path / "labels.csv").write_text(f"text,sort\n{rows}")
    return tmp_path


def test_the_commands_tune_score_and_run(folder, capsys):
    def rlmc_json(*words):
        assert main([*words, *world.flags(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    labelled = ["junk.py", "labels.csv", "--label", "sort == 'spam'"]
    with World() as world:
        tuning = rlmc_json("tune", *labelled)
        assert (tuning["after"]["value"], tuning["out"]) == (1, "junk.tuned.json")
        tuned = ["--tuned", "junk.tuned.json"]
        assert rlmc_json("run", "junk.py", "new.txt")["value"] == 0
        assert rlmc_json("run", "junk.py", "new.txt", *tuned)["value"] == 1
        assert rlmc_json("eval", *labelled, *tuned)["trials"][0]["score"]["value"] == 1
        assert main(["eval", *labelled, *world.flags(), "--packs", "5,20"]) == 0
        assert "Use pack=20" in capsys.readouterr().out
        (folder / "junk.py").write_text(PROGRAM.replace("junk?", "rubbish?"))
        assert main(["run", "junk.py", "new.txt", *tuned, *world.flags()]) == 2
        assert "filter has another instruction" in capsys.readouterr().err


def test_the_command_takes_a_prompt_model_and_says_when_it_is_cut_short(folder, capsys):
    words = ["tune", "junk.py", "labels.csv", "--label", "filter=sort == 'spam'"]
    with World() as world:
        words += [*world.flags(), "--model", "prompt=openai/big", "--price", "prompt=1,4"]
        assert main([*words, "--optimizer", "copro", "--max-calls", "7"]) == 3
    assert {call.body["model"] for call in world.calls if not is_run(call)} == {"big"}
    assert "Cut short" in capsys.readouterr().out and not (folder / "junk.tuned.json").exists()


@pytest.mark.parametrize("out", ["data.json", "absent/tuned.json", "tuned.txt"])
def test_a_result_that_could_not_be_kept_is_not_paid_for(folder, out):
    (folder / "data.json").write_text("[1]")
    with World() as world:
        words = ["tune", "junk.py", "labels.csv", "--label", "sort == 'spam'", "--out", out]
        assert main([*words, *world.flags()]) == 2
    assert not world.calls and (folder / "data.json").read_text() == "[1]"
