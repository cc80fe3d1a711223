"""A real OpenAI-compatible server, and a model too small to obey. Opt in with its address:

llama-server --host 127.0.0.1 --port 8080 -c 2048 -np 1 -m SmolLM2-135M-Instruct-Q8_0.gguf
RLMC_TEST_SERVER=http://127.0.0.1:8080/v1 pytest tests/models/test_llama_server.py -s
"""

import os
from typing import Literal

import pytest

import rlmc

ADDRESS = os.environ.get("RLMC_TEST_SERVER")
ROWS = [
    "Who wrote it?",
    "Where is it?",
    "Who won?",
    "Where was she born?",
    "Who is he?",
    "Where to?",
]
KIND = Literal["person", "place"]


@pytest.mark.skipif(not ADDRESS, reason="needs RLMC_TEST_SERVER")
@pytest.mark.parametrize(
    "outputs", [{"kind": KIND}, {"kind": KIND, "short": bool}], ids=["lines", "json"]
)
def test_every_row_is_answered_or_named(outputs):
    rows, budget = [*ROWS, "very " * 5000], rlmc.Budget(calls=60)
    result = rlmc.run(
        lambda P: P.documents().map_llm("What does this ask for? {text}", **outputs),
        rows,
        model=rlmc.Model("smol", api_base=ADDRESS),
        budget=budget,
        concurrency=1,
    )
    print(f"\n{len(result.partial)} answered, {result.usage}", *result.notes, sep="\n")
    print(*(failure.error[:150] for failure in result.failures), sep="\n")
    seen = [row["text"] for row in result.partial] + [f.row["text"] for f in result.failures]
    assert sorted(seen) == sorted(rows) and budget.spent.calls <= 60
    assert "chunks" in result.failures[-1].error
