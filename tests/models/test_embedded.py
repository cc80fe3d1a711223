"""The real embedded model, and the example programs on it. The first run downloads it."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest

import rlmc
from rlmc.cli.main import main

pytestmark = pytest.mark.xdist_group("embedded")


def example(name, capsys):
    """Run the command that the program's docstring gives."""
    [command] = re.findall(r"^rlmc (run .*)$", Path(f"programs/{name}.py").read_text(), re.M)
    assert main([*command.split(), "--json"]) == 0
    out, err = capsys.readouterr()
    assert "embedded" in err
    return json.loads(out)["value"]


def test_count_by_label(capsys):
    rows = example("count_by_label", capsys)
    assert rows[0]["topic"] == "billing" and sum(row["tickets"] for row in rows) == 16


def test_entity_join(capsys):
    rows = example("entity_join", capsys)
    assert rows and all(row["ours"].split()[0] in row["theirs"] for row in rows)


def test_summarise(capsys):
    found = example("summarise", capsys)
    assert len(found["sections"]) == 4 and len(found["whole"].split()) > 3


def test_user_pairs(capsys):
    assert {"place": 11, "person": 12} in example("user_pairs", capsys)


def test_options_that_start_alike_and_bounded_numbers():
    def program(P):
        mood = Literal["very good", "very bad"]
        stars = Annotated[int, pydantic.Field(ge=1, le=5)]
        judged = P.lines().map_llm("How was the film? {text}", mood=mood)
        return judged.map_llm("How many stars out of 5 does this review give? {text}", stars=stars)

    good, bad = rlmc.run(program, "A wonderful film. I loved it.\nAn awful film. I hated it.").value
    assert (good["mood"], bad["mood"]) == ("very good", "very bad") and good["stars"] > bad["stars"]


def test_what_it_cannot_do_is_said():
    rows = ["I like it.", "word " * 600, "这部电影非常好看，我很喜欢"]
    result = rlmc.run(lambda P: P.documents().filter_llm("Is this positive? {text}"), rows)
    too_long, unreadable = (failure.error for failure in result.failures)
    assert "chunks" in too_long and "script" in unreadable
    with pytest.raises(rlmc.Refused, match="larger model"):
        rlmc.run(lambda P: P.lines().map_llm("Names? {text}", names=list[str]), "Ann")
    written = rlmc.run(lambda P: P.lines().map_llm("Who is named? {text}", name=str), "Ann left.")
    assert any("invent" in note for note in written.notes)
