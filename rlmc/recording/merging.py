"""Add one run's record to the record that it shares with others."""

from collections import Counter
from dataclasses import replace

from rlmc.recording import format
from rlmc.recording.format import Record, RecordedQuery, Saving
from rlmc.runtime.journal import MOST_EXCHANGES, MOST_PLANS, MOST_ROWS
from rlmc.runtime.timeline import Timeline

_EXCHANGES_AN_OPERATOR = 6


def merge(total: Record, part: Record) -> None:
    ours, theirs = total.summary, part.summary
    offset = theirs.started - ours.started
    ours.runs += theirs.runs
    ours.usage += theirs.usage
    ours.seconds = max(ours.seconds, offset + theirs.seconds)
    ours.stopped = ours.stopped or theirs.stopped
    ours.priced = ours.priced and theirs.priced
    ours.models = _union(ours.models, theirs.models)
    total.caps, total.error = total.caps or part.caps, total.error or part.error
    total.notes = _union(total.notes, part.notes)
    total.approximations = _union(total.approximations, part.approximations)
    total.failures = [*total.failures, *part.failures][: format.MOST_FAILURES]
    total.failed += part.failed
    total.corrected += part.corrected
    total.queries_left_out += part.queries_left_out
    for query in part.queries:
        _add_query(total, query)
    for cause, saving in part.savings.items():
        total.savings[cause] = total.savings.get(cause, Saving()) + saving
    _add_attempts(total.timeline, part.timeline, offset)
    # Keep an exchange only if its instruction or its outcome is new.
    seen = {(each.attempt.outcome, *each.messages[:1]) for each in total.exchanges}
    for each in part.exchanges[: MOST_EXCHANGES - len(total.exchanges)]:
        kept = sum(other.attempt.operator == each.attempt.operator for other in total.exchanges)
        if (each.attempt.outcome, *each.messages[:1]) not in seen and kept < _EXCHANGES_AN_OPERATOR:
            total.exchanges.append(each)


def _union(ours: list[str], theirs: list[str]) -> list[str]:
    return list(dict.fromkeys([*ours, *theirs]))[: format.MOST_NOTES]


def _add_query(total: Record, query: RecordedQuery) -> None:
    for known in total.queries:
        if _shape(known) == _shape(query):
            known.times += query.times
            for ours, theirs in zip(known.steps, query.steps, strict=True):
                ours.rows += theirs.rows
                ours.usage += theirs.usage
                ours.seconds += theirs.seconds
            for name, rows in query.rows.items():
                known.rows[name] = [*known.rows[name], *rows][:MOST_ROWS]
            return
    if len(total.queries) < MOST_PLANS:
        total.queries.append(query)
    else:
        total.queries_left_out += 1


def _shape(query: RecordedQuery) -> object:
    return query.outputs, [(step.label, step.inputs) for step in query.steps]


def _add_attempts(total: Timeline, part: Timeline, offset: float) -> None:
    outcomes = Counter(total.outcomes) + Counter(part.outcomes)
    for attempt in (*part.faults, *part.others):
        total.add(replace(attempt, start=attempt.start + offset))
    total.outcomes = dict(outcomes)
