"""import-linter keeps the packages in layers. This keeps the modules inside them free of cycles."""

import subprocess
import sys

import grimp
import networkx as nx


def test_no_module_imports_itself_through_others():
    """Imports inside functions count. Those for type checking alone do not."""
    imports = grimp.build_graph("rlmc", exclude_type_checking_imports=True, cache_dir=None)
    graph = nx.DiGraph({m: imports.find_modules_directly_imported_by(m) for m in imports.modules})
    assert graph.number_of_edges() > 1000
    tangles = [group for group in nx.strongly_connected_components(graph) if len(group) > 1]
    assert [nx.find_cycle(graph.subgraph(group)) for group in tangles] == []


def test_help_imports_nothing_that_is_slow():
    code = "import sys, rlmc.cli.run; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asyncio", "dspy", "pydantic", "rlmc.sources.formats"} & {*modules}
