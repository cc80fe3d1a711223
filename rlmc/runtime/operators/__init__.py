"""For each kind of node, a function from the node, the run and its input streams to a stream."""

from collections.abc import Callable

from rlmc.ir import nodes
from rlmc.runtime.operators import (
    blocking,
    estimate,
    joins,
    mapping,
    rank,
    reduce,
    resolve,
    rowwise,
    sample,
)
from rlmc.runtime.outcomes import Stream

OPERATORS: dict[type[nodes.Node], Callable[..., Stream]] = {
    nodes.Scan: rowwise.scan,
    nodes.Where: rowwise.rowwise,
    nodes.Derive: rowwise.rowwise,
    nodes.Select: rowwise.rowwise,
    nodes.Parse: rowwise.rowwise,
    nodes.Explode: rowwise.rowwise,
    nodes.Distinct: rowwise.distinct,
    nodes.Limit: rowwise.limit,
    nodes.Value: rowwise.value,
    nodes.Sort: blocking.sort,
    nodes.Sample: sample.sample,
    nodes.Estimate: estimate.estimate,
    nodes.Aggregate: blocking.aggregate,
    nodes.Join: joins.join,
    nodes.JoinLLM: joins.join_llm,
    nodes.Map: mapping.map_llm,
    nodes.Filter: mapping.filter_llm,
    nodes.Reduce: reduce.reduce_llm,
    nodes.Rank: rank.rank_llm,
    nodes.Resolve: resolve.resolve_llm,
}
