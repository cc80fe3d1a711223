"""What a reader skips or assumes is in the notes of every run that it holds for."""

import json

import pytest

import rlmc
from rlmc.testing import fake_model


@pytest.fixture
def folder(save):
    save("d/a.csv", "Orders in March\n\nname,n\nCafé,1\nBar,2\n", "cp1252")
    save("d/b.bin", bytes(range(32)) * 50)
    return "d"


def said(notes):
    return {word for word in ("b.bin", "cp1252", "the header") if word in " ".join(notes)}


@pytest.mark.parametrize("start", [rlmc.run, rlmc.explain])
def test_each_run_of_a_reused_source_has_the_notes_of_its_views(folder, caplog, start):
    source = rlmc.load(folder)
    for _ in range(2):
        assert said(start(lambda P: P.rows(), source).notes) == {"b.bin", "cp1252", "the header"}
        assert said(start(lambda P: P.lines(), source).notes) == {"b.bin", "cp1252"}
    assert [caplog.text.count(word) for word in ("b.bin", "not UTF-8", "the header")] == [1] * 3
    assert not start(lambda P: P.lines(), "another input").notes


def test_a_note_goes_when_its_file_is_mended(folder, save):
    source = rlmc.load("d/a.csv")
    assert rlmc.run(lambda P: P.rows(), source).notes
    save("d/a.csv", "name,n\nCafé,1\n")
    assert not rlmc.run(lambda P: P.rows(), source).notes


def test_json_has_the_notes(folder, save, command):
    save("p.py", "import rlmc\n@rlmc.program\ndef p(P):\n    return P.rows()\n")
    _, out, err = command("run", "p.py", folder, "--json")
    assert said(json.loads(out)["notes"]) == {"b.bin", "cp1252", "the header"}
    assert err.count("b.bin") == 1


@pytest.mark.parametrize("view", ["documents", "rows"])
@pytest.mark.parametrize("items", [["a", None, ""], [None]])
def test_a_missing_document_is_not_labelled(view, items):
    def label(P):
        return getattr(P, view)().map_llm("Label {text}", label=str)

    result = rlmc.run(label, items, model=fake_model({"Label": "x"}))
    assert [(row["text"], row["label"]) for row in result.value] == [
        (item, None if item is None else "x") for item in items
    ]
    assert "None" in result.notes[0]


def test_a_rerun_has_the_notes(folder, save):
    save("p.rlm", "# rlmc program, format 1\n\nFinal = len(context)\n")
    result = rlmc.rerun("p.rlm", rlmc.load(folder), model=fake_model({}))
    assert result.value == 2 and said(result.notes) == {"b.bin", "cp1252", "the header"}
