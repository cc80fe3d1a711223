"""What a release pickled still loads, and still works.

If a class or function is not found, add its released path to `rlmc/moved.py`. If a field is
missing, give it a default on the class, or give the class a `__setstate__`.
"""

import copy
import pickle
import subprocess
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import dspy
import pytest

import rlmc
from rlmc.moved import MOVED
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.released import samples


def load(name):
    return pickle.loads(Path(f"pickles/{name}.pkl").read_bytes())


def run(program, P=samples.TICKETS, **options):
    return rlmc.run(program, P, **{"model": fake_model(samples.RULES), **options}).value


@pytest.fixture
def same_python(expected):
    if list(sys.version_info[:2]) != expected["python"]:
        pytest.skip("this pickle holds bytecode, which only the Python that wrote it can run")


def test_public_names_load_in_a_new_process(expected):
    code = (
        "import pickle; found = pickle.load(open('pickles/public.pkl', 'rb')); import rlmc;"
        "print(len(found) > 20, [n for n in found if found[n] is not getattr(rlmc, n)])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True []"


@pytest.mark.parametrize("path", MOVED)
def test_each_moved_name_is_found(path):
    module, _, name = f"rlmc.{path}".rpartition(".")
    assert getattr(import_module(module), name).__name__ == MOVED[path].rpartition(".")[2]
    assert not hasattr(import_module(module), "Missing_")


def test_queries_run(expected):
    assert run(lambda P: load("queries")) == expected["answers"]
    assert run(lambda P: load("P").rows().count()) == 4
    assert run(lambda P: load("groups").agg(n="count()").count()) == 4
    cheap = {"cheap": fake_model(samples.RULES)}
    plan = rlmc.explain(lambda P: load("cascade"), samples.TICKETS, models=cheap, model="cheap")
    assert "cascade" in str(plan)


def test_a_model_is_equal_to_a_new_one(expected):
    assert asdict(load("model")) == asdict(samples.hosted())


@pytest.mark.parametrize("name", ["result", "explanation", "evaluation", "indexed"])
def test_results_print_as_they_did(expected, name):
    assert str(load(name)) == expected["pickles"][name]


def test_results_keep_their_methods(expected):
    result, failed = load("result"), load("interrupted").result
    assert list(result.to_pandas()["team"]) == ["billing", "delivery"] * 2
    assert result.usage + result.usage == result.usage * 2
    assert "billing" in result._repr_html_() and "charged" in failed._repr_html_()
    assert [failure.row["id"] for failure in failed.failures] == [1, 3]
    assert asdict(failed.failures[0])["operator"] == "parse"
    with pytest.raises(rlmc.Incomplete, match="2 rows failed"):
        failed.to_polars()


def test_a_loaded_input_keeps_its_options(expected):
    class Here(pickle.Unpickler):
        def find_class(self, module, name):
            if module == "pathlib":  # the file was written somewhere else
                return lambda *parts: Path(Path(*parts).name).absolute()
            return super().find_class(module, name)

    with open("pickles/loaded.pkl", "rb") as file:
        assert run(lambda P: P.rows(), Here(file).load()) == [
            {"id": 1, "text": "I was charged twice."}
        ]


def test_a_saved_dspy_program_keeps_its_tuning(same_python):
    program = copy.deepcopy(dspy.load("program", allow_pickle=True))
    with Provider({"Name the team.": samples.team_of}) as provider:
        rows = run(program, model=provider.model())
    assert [row["team"] for row in rows] == ["billing", "delivery"] * 2
    assert "Refund me." in provider.calls[0].prompt
    program.save("again.json")
    assert Path("again.json").read_text() == Path("tuned.json").read_text()


def test_a_tuning_and_a_fake_model(expected, same_python):
    tuning, model = load("tuning"), load("fake")
    assert str(tuning) == expected["pickles"]["tuning"]
    with dspy.context(lm=model.name):
        assert tuning.program(P=samples.TICKETS).value[0]["team"] == "billing"


def test_a_root_keeps_its_options(same_python, scripted):
    models = scripted("n = 1", "n += 1", "n += 1", "Final = n")
    with dspy.context(lm=models.model("root")), pytest.raises(rlmc.Incomplete, match="iterations"):
        load("root")(question="How many?", P="a")
    assert models.ask(root=load("root")).value == 3
