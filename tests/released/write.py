"""Have a release write one small file of each stored format, and zip them for the tests.

python -m tests.released.write 872855d
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import cloudpickle
import dspy

import rlmc
from rlmc.testing import fake_model
from tests import provider
from tests.released import samples

HERE = Path(__file__).parent


def main(commit):
    # Pickles and records hold the paths of their source files, so the folder has a plain name.
    release = Path(tempfile.gettempdir(), "rlmc-release")
    release.mkdir()
    try:
        archive = subprocess.check_output(["git", "archive", commit])
        subprocess.run(["tar", "x", "-C", release], input=archive, check=True)
        shutil.copytree(HERE, release / "tests/released", dirs_exist_ok=True)
        (stored := release / "stored").mkdir()
        code = "from tests.released.write import write_all; write_all()"
        variables = os.environ | {"PYTHONPATH": str(release), "RLMC_CACHE": "scratch"}
        subprocess.run([sys.executable, "-c", code], cwd=stored, env=variables, check=True)
        shutil.rmtree(stored / "scratch")
        shutil.make_archive(str(HERE / commit), "zip", stored)
    finally:
        shutil.rmtree(release)


def write_all():
    """Runs in the release. `expected.json` holds what that release made of its own files."""
    rows = [{"text": f"{row['text']} {n}"} for n in range(4) for row in samples.TICKETS]
    labelled = [row | {"team": samples.team_of(row["text"])} for row in rows]
    expected = {"python": sys.version_info[:2], **write_runs(labelled), **write_stores()}
    expected["pickles"] = write_pickles(labelled)
    Path("expected.json").write_text(json.dumps(expected, indent=1))


class OnItsPort(provider._Server):
    def __init__(self, address, handler):
        super().__init__(("127.0.0.1", samples.PORT), handler)


def write_runs(labelled):
    provider._Server = OnItsPort
    turns = ["n = P.lines().count().collect()", "Final = [n, rlm('Angry? No.'), context[:3]]"]

    def speak(call):
        if call.body["model"] == "root":
            call.reply = f"```python\n{turns.pop(0)}\n```"

    with provider.Provider({"# Each turn": "", **samples.RULES}, after=speak) as models:
        options = {"model": samples.hosted(), "cache": "cache"}
        answers = rlmc.run(samples.every_operator, samples.TICKETS, **options).value
        root = models.model("root")
        rlmc.ask("How many lines?", "a\nb", root_model=root, save="saved.rlm", **options)
        rlmc.evaluate(rlmc.program(samples.route), labelled, **options)
        rlmc.run(lambda P: P.rows().parse("The {what}"), samples.TICKETS, **options)
    tuned(rlmc.program(samples.route)).save("tuned.json")
    listing = [sys.executable, "-c", "from rlmc.cli.main import main; main()", "runs", "--json"]
    runs = json.loads(subprocess.check_output([*listing, "--cache", "cache"]))
    return {"answers": answers, "runs": runs}


def tuned(program):
    [predictor] = program.predictors()
    predictor.signature = predictor.signature.with_instructions("Name the team.")
    predictor.demos = [{"text": "Refund me.", "team": "billing"}]
    return program


def write_stores():
    import chromadb

    Path("menu.txt").write_text("Leek soup, then plum cake.")
    with rlmc.Store("store", embeddings=True) as store:
        store.add(samples.NOTES)
        store.index("menu.txt")
        hits = {query: store.search(query, k=1) for query in ("deposits", "cat", "heron", "plum")}
    with rlmc.Memory("memory", embeddings=False) as memory:
        for speaker, text in samples.TURNS:
            memory.append(speaker, text)
        memory.export_messages("messages.jsonl")
        turns = list(memory)
    for path in Path().glob("*/*.sqlite"):
        sqlite3.connect(path).execute("PRAGMA wal_checkpoint(TRUNCATE)").connection.close()

    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("notes", embedding_function=None)
    rlmc.Store(collection, embeddings=samples.letter_counts).add(samples.NOTES)
    records = collection.get(include=["documents", "metadatas", "embeddings"])
    records = {key: records[key] for key in ("ids", "documents", "metadatas", "embeddings")}
    Path("chroma.json").write_text(json.dumps(records, default=lambda array: array.tolist()))
    return {"hits": hits, "turns": turns}


def write_pickles(labelled):
    """A Budget, a Store and a Memory hold locks, so no release could pickle one."""

    @rlmc.program
    def route(P):
        return P.rows().map_llm("Which team? {text}", team=rlmc.Labels(["billing", "delivery"]))

    kept = {}

    def keep(P):
        kept.update(P=P, groups=P.rows().group_by("id"), queries=samples.every_operator(P))
        return kept["queries"]

    model, plain = fake_model(samples.RULES), rlmc.program(samples.route)
    options = {"model": model, "cache": False}
    rlmc.run(keep, samples.TICKETS, **options)
    cascade = samples.route(kept["P"]).using(cheap="cheap", accuracy=0.9)
    failed = rlmc.run(lambda P: P.rows().parse("The {what}"), samples.TICKETS, **options)
    Path("tickets.csv").write_text("id;text\n1;I was charged twice.\n")
    things = {
        **kept,
        "cascade": cascade,
        "public": {name: getattr(rlmc, name) for name in rlmc.__all__},
        "model": samples.hosted(),
        "result": rlmc.run(samples.route, samples.TICKETS, **options),
        "interrupted": rlmc.Interrupted(failed),
        "explanation": rlmc.explain(samples.route, samples.TICKETS, **options),
        "evaluation": rlmc.evaluate(plain, labelled, model=fake_model({"?": "billing"})),
        "indexed": rlmc.Store("scratch/store", embeddings=False).index("menu.txt"),
        "loaded": rlmc.load("tickets.csv", delimiter=";"),
    }
    with_code = {
        "fake": model,
        "tuning": rlmc.tune(plain, labelled, **options),
        "root": rlmc.Root(max_iterations=3),
    }
    Path("pickles").mkdir()
    for name, thing in (things | with_code).items():
        Path(f"pickles/{name}.pkl").write_bytes(cloudpickle.dumps(thing))
    tuned(route).save("program", save_program=True)
    route.save("state.pkl")
    packages = os.fsencode(Path(dspy.__file__).parents[1])
    for path in Path().rglob("*.pkl"):  # blank out where this machine keeps its packages
        path.write_bytes(path.read_bytes().replace(packages, b"_" * len(packages)))
    assert dspy.load("program", allow_pickle=True).predictors()
    printed = ("result", "explanation", "evaluation", "indexed", "tuning")
    return {name: str((things | with_code)[name]) for name in printed}


if __name__ == "__main__":
    main(sys.argv[1])
