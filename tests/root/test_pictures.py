"""Sandboxed code can show a model its input's pictures, and no others."""

from pathlib import Path

import rlmc
from rlmc.testing import fake_model
from tests.pictures import album, colour_of


def test_a_root_model_is_told_of_pictures_and_can_ask_about_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    album(4)
    code = "Final = P.images().filter_llm('Red? {image}').count().collect()"
    rules = {"Pictures have no text": f"```python\n{code}\n```"}
    model = fake_model(rules | {"Red?": lambda image: colour_of(image) == "red"})
    assert rlmc.ask("How many are red?", Path("album"), model=model).value == 2


def test_no_expression_can_name_a_file(scripted):
    steps = [
        "derive(x='text.image()')",
        "select(x='[coalesce(None, image(text, 1))]')",
        "derive(x='lag(image(text))')",
        "agg(x='list(image(text))')",
        "derive(x=query(['a.png']).agg(x='first(image(text))'))",
    ]
    models = scripted(*(f"query(['a.png']).{step}.collect()" for step in steps), "Final = 1")
    models.ask()
    assert ["opens a file" in told for told in models.told[1:]] == [True] * len(steps), models.told[
        1:
    ]
