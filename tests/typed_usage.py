"""What an editor knows of a chain. mypy checks this file, and nothing runs it."""

from typing import assert_type

import rlmc


@rlmc.program
def topics(P: rlmc.Input, least: int = 2) -> rlmc.Query:
    labelled = P.rows().map_llm("Topic? {text}", topic=str).using(pack=10)
    return assert_type(labelled.group_by("topic").agg(n="count()").where("n >= least"), rlmc.Query)


def usage(options: rlmc.Options) -> None:
    assert_type(topics, rlmc.Program)
    assert_type(rlmc.run(topics, "a", **options).usage.usd, float)
    assert_type(rlmc.run(lambda P: assert_type(P, rlmc.Input).lines(), "a"), rlmc.Result)
    assert_type(rlmc.explain(topics, "a").estimate, rlmc.Usage)
    assert_type(rlmc.tune(topics, []).program, rlmc.Program)
    assert_type(rlmc.evaluate(topics, []).score.value, float)
    assert_type(rlmc.query([]).group_by("a").agg(n="count()").limit(1).run(pack=5), rlmc.Result)
    # In strict mode an ignore that is not needed is an error, so these mistakes must be caught.
    rlmc.run(topics, "a", pack="ten")  # type: ignore[arg-type]
    rlmc.run(topics, "a", budgte=None)  # type: ignore[call-arg]
