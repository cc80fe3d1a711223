"""The node that reads whole documents."""

from typing import Any

from rlmc.ir.nodes.semantic import PerRow


class Extract(PerRow):
    """It runs as chunks, a map and a merge, but is planned whole, as one row for each row.

    So limits, filters and samples pass it as they pass a map, and a failure names its document.
    """

    name, drops_rows = "extract_llm", False

    @property
    def writes(self) -> dict[str, Any]:
        return {output.name: output.type for output in self.task.outputs}
