"""The waterfall, against the bill for the same work done one row at a time."""

import pytest

import rlmc
from tests.provider import Provider, Reject
from tests.report.examples import RULES, items, model, parity


def as_written(record):
    return sum((saving.usage for saving in record.savings.values()), record.summary.usage)


def counts(record):
    return {cause: saving.items for cause, saving in record.savings.items() if saving.items}


def test_the_cost_as_written_is_what_a_plain_loop_pays(records):
    def program(P):
        return parity(P).where("line <= 90")

    rows = items([*range(60), *range(60)])
    with Provider(RULES) as provider:
        rlmc.run(parity, rows[:60], model=provider.model(), pack=1)
        loop = provider.billed * 2
        rlmc.run(parity, rows[:10], model=provider.model())
        rlmc.run(program, rows, model=provider.model())
    record = records.read(None)
    assert counts(record) == {"rewrites": 1, "duplicates": 30, "cache": 10, "packing": 50}
    assert as_written(record).calls == 120
    assert as_written(record).usd == pytest.approx(loop.usd, rel=0.2)


def test_a_run_that_saves_nothing_claims_nothing(records):
    def program(P):
        return P.lines().map_llm("Odd or even? {text}", kind=str)

    result = rlmc.run(program, items(range(20)), model=model(), pack=1)
    assert as_written(records.read(None)) == result.usage


def test_a_late_repeat_is_a_duplicate_though_the_cache_answers_it(records):
    def program(P):
        return parity(P).group_by("kind").agg(n="count()")

    rows, fake = items([*range(20_000), *range(5_000)]), model()
    rlmc.run(program, rows, model=fake, pack=500)
    assert counts(records.read(None)) == {"duplicates": 5_000, "packing": 20_000}
    rlmc.run(program, rows, model=fake, pack=500)
    warm = counts(records.read(None))
    assert warm["cache"] == pytest.approx(20_000, rel=0.05) and sum(warm.values()) == 25_000


def test_faults_and_rows_never_sent_are_not_credited_to_packing(records, report):
    def fail_once(call):
        if call.number == 0:
            raise Reject(500)

    with Provider(RULES, before=fail_once) as provider:
        options = {"model": provider.model(), "budget": rlmc.Budget(calls=2), "concurrency": 1}
        rlmc.run(parity, items(range(150)), **options)
    assert counts(records.read(None)) == {"unreached": 100, "packing": 50, "faults": 1}
    page = report()
    assert [bar.b.text for bar in page.select(".waterfall .lost")] == ["Not reached", "Faults"]
    assert len(page.select("#requests rect.fault")) == 1
