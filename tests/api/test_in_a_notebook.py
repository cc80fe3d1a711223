"""A real kernel shows progress, and then a table."""

import nbformat
from nbclient import NotebookClient

CELL = """
import time
import pandas, rlmc
from rlmc.testing import fake_model

frame = pandas.DataFrame({"text": ["owl", "<b>heron</b>", "ibis"]}, index=[70, 30, 50])
model = fake_model({"Size?": lambda text: time.sleep(0.3) or len(text)})
query = rlmc.query(frame).map_llm("Size? {text}", size=int)
"""


class Watching(NotebookClient):
    """A saved notebook has only the last state of each display, so keep them all."""

    def process_message(self, message, cell, cell_index):
        if html := message["content"].get("data", {}).get("text/html"):
            cell.metadata.setdefault("shown", []).append(html)
        return super().process_message(message, cell, cell_index)


def test_a_cell_shows_progress_and_then_a_table(tmp_path, monkeypatch):
    for variable in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(variable, str(tmp_path))
    options = "model=model, pack=1, concurrency=1"
    sources = [f"{CELL}query", f"query.to_pandas({options})", f"query.run({options})"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    plan, frame, result = Watching(notebook, timeout=120).execute().cells
    [drawn] = plan.metadata.shown
    assert "map_llm" in drawn and "<progress" not in drawn
    *bars, table = frame.metadata.shown
    assert len(set(bars)) > 1 and all("<progress" in bar and "/3 rows" in bar for bar in bars)
    assert "<th>30</th>" in table and "<td>12</td>" in table
    assert [output.data["text/html"] for output in frame.outputs] == ["", table]
    assert "&lt;b&gt;heron" in result.metadata.shown[-1] and "position" not in str(result.outputs)
