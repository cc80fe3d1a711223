"""Every example in a docstring runs, and everything public has one."""

import doctest
import importlib
from pathlib import Path

import pytest

import rlmc
from rlmc.testing import fake_model
from tests.planner.rewrites import rewrite
from tests.reference import public_names

PACKAGE = Path(rlmc.__file__).parent
WITH_EXAMPLES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text("utf-8") and "inside" not in file.parts
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    module = importlib.import_module(name)
    names = {"rlmc": rlmc, "fake_model": fake_model, "rewrite": rewrite}
    assert not doctest.testmod(module, extraglobs=names, optionflags=flags).failed


def test_everything_public_has_an_example():
    callables = {name: each for name, each in public_names().items() if callable(each)}
    assert {"rlmc.run", "Query.map_llm", "Input.lines", "Store.search"} <= callables.keys()
    lacking = {name for name, each in callables.items() if ">>>" not in (each.__doc__ or "")}
    assert not lacking
