"""Check a program against its inputs, then rewrite it until no rule applies."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.ir.nodes import Outputs, Semantic, transform
from rlmc.ir.tasks import Task
from rlmc.models.forms import Form
from rlmc.planner.accuracy import cascaded
from rlmc.planner.catalog import Catalog
from rlmc.planner.chunking import mixed_scans
from rlmc.planner.constants import sent_once
from rlmc.planner.dag import Dag
from rlmc.planner.estimates import Estimator
from rlmc.planner.origins import with_origins
from rlmc.planner.quoting import quoted
from rlmc.planner.rules import RULES
from rlmc.planner.rules.context import Context
from rlmc.planner.sampling import Sampling, estimated, on_trial
from rlmc.sources.source import Source


@dataclass(frozen=True)
class Rewrite:
    rule: str
    sentence: str
    before: Dag
    after: Dag


@dataclass(frozen=True)
class Plan:
    written: Dag
    dag: Dag
    rewrites: tuple[Rewrite, ...]
    catalog: Catalog

    @property
    def semantic(self) -> list[Semantic]:
        return self.dag.semantic

    @property
    def approximations(self) -> list[dict[str, Any]]:
        """Those that are known before the run."""
        return [node.approximation for node in self.dag.nodes if node.approximation] + [
            {"operator": each.rule, "kind": "rewrite", "message": each.sentence}
            for each in self.rewrites
            if RULES[each.rule].approximate
        ]


def make_plan(
    outputs: Outputs,
    sources: Mapping[str, Source],
    form: Callable[[Task], Form],
    disabled: Collection[str] = (),
    sampling: Sampling | None = None,
) -> Plan:
    sampling = sampling or Sampling()
    for name in set(disabled) - RULES.keys():
        raise Refused(unknown("rule", name, RULES))
    catalog = Catalog(sources)
    written = with_origins(Dag(on_trial(outputs, sampling.sample)), catalog)
    catalog.wanted = catalog.needed(written)
    catalog.quoted = {*quoted(written), *mixed_scans(written, catalog)}
    schemas = _schemas(written, catalog)
    # Rules never look at the cache, so that a second run has the same plan and finds its answers.
    estimator = Estimator(catalog, form)
    lowered = transform(written.outputs, lambda node: node.lowered(*catalog.inputs(node)))
    dag, rewrites = sent_once(Dag(lowered), catalog), []
    while rewrite := _next_rewrite(Context(dag, catalog, estimator), disabled):
        dag = rewrite.after
        rewrites.append(rewrite)
        assert _schemas(dag, catalog) == schemas, f"{rewrite.rule} changed the result's columns"
    dag = cascaded(dag, catalog, sampling.accuracy)
    return Plan(written, estimated(dag, catalog, estimator, sampling), tuple(rewrites), catalog)


def _next_rewrite(context: Context, disabled: Collection[str]) -> Rewrite | None:
    dag = context.dag
    for name, rule in RULES.items():
        for node in () if name in disabled else dag.nodes:
            if found := rule.apply(node, context):
                return Rewrite(name, found[1], dag, dag.replacing(node, found[0]))
    return None


def _schemas(dag: Dag, catalog: Catalog) -> list[list[str]]:
    """Check every node, and give the names of each result's columns."""
    for node in dag.nodes:
        catalog.schema(node)
    return [list(catalog.schema(root)) for root in dag.outputs.values()]
