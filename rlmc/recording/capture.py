"""A finished session as a record."""

import os
import secrets
from typing import TYPE_CHECKING

from rlmc.errors import Error
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.models.credentials import secrets_of
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.pictures import named
from rlmc.recording import format
from rlmc.recording.evidence import evidence_in
from rlmc.recording.format import Exchange, FailedRow, Record, RecordedQuery, Step, Summary
from rlmc.recording.savings import savings
from rlmc.runtime.accounts import UNITS
from rlmc.runtime.run import Run
from rlmc.runtime.session import Session
from rlmc.runtime.timeline import Attempt

if TYPE_CHECKING:
    from rlmc.api.result import Result


def new_id() -> str:
    return secrets.token_hex(4)


def capture(session: Session, ending: "Result | Exception | None") -> Record:
    """`ending` is None for a session that made a call of DSPy's own, which is not a run."""
    journal = session.journal
    summary = Summary(new_id(), journal.kind, journal.title, journal.started, journal.elapsed)
    summary.usage = session.ledger.spent
    summary.models = list(dict.fromkeys(endpoint.name for endpoint in journal.endpoints))
    summary.priced = all(endpoint.price for endpoint in journal.endpoints)
    record = Record(
        summary,
        caps=_caps(session),
        notes=session.gateway.notes[: format.MOST_NOTES],
        queries=[_query(run, rows) for run, rows in journal.queries],
        queries_left_out=journal.query_count - len(journal.queries),
        savings=savings(journal),
        timeline=journal.timeline,
        exchanges=[_exchange(*parts) for parts in journal.exchanges],
    )
    if isinstance(ending, Exception):
        summary.status, record.error = "failed", described(ending)
    elif ending:
        _add_result(record, ending)
    else:
        summary.runs = 0
    return record


def described(error: BaseException) -> str:
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def keys_of(session: Session) -> list[str]:
    return [key for endpoint in session.journal.endpoints for key in secrets_of(endpoint.model)]


def _add_result(record: Record, result: "Result") -> None:
    record.summary.stopped = result.stopped
    if not result.complete:
        record.summary.status = "interrupted" if result.stopped == "interrupt" else "incomplete"
    record.approximations = [
        str(each["message"]) for each in result.approximations[: format.MOST_NOTES]
    ]
    first = result.failures[: format.MOST_FAILURES]
    record.failures = [FailedRow(each.row, each.operator, each.error) for each in first]
    record.corrected = result.corrected
    record.failed, record.details = len(result.failures), dict(result.details)


def _caps(session: Session) -> dict[str, float]:
    caps: dict[str, float] = {}
    for account in session.ledger.accounts:
        for unit in (*UNITS, "seconds"):
            if (cap := getattr(account.budget, unit)) is not None:
                caps[unit] = min(cap, caps.get(unit, cap))
    return caps


def _query(run: Run, rows: dict[str, list[Row]]) -> RecordedQuery:
    dag = run.plan.dag
    places = {node: place for place, node in enumerate(dag.nodes)}
    steps = [
        Step(
            node.label,
            f"{os.path.basename(node.at.file)}:{node.at.line}" if node.at else "",
            [places[child] for child in node.dependencies],
            bool(node.tasks),
            run.stats[node].rows,
            run.stats[node].usage,
            run.stats[node].seconds,
        )
        for node in dag.nodes
    ]
    outputs = {name: places[root] for name, root in dag.outputs.items()}
    rewrites = [rewrite.sentence for rewrite in run.plan.rewrites]
    quoting = [task for node in run.plan.semantic for task in node.tasks if task.has_quotes]
    evidence = evidence_in(rows, quoting) if quoting else []
    return RecordedQuery(steps, outputs, rewrites, rows, evidence=evidence)


def _exchange(attempt: Attempt, request: Request, ending: Reply | Fault) -> Exchange:
    plain = [("prompt", prompt.text) for prompt in request.prompts]
    if isinstance(ending, Fault):
        reply = str(ending)
    else:
        reply = ending.text or "\n".join(answer or "" for answer in ending.answers)
    schema = encode(request.schema) if request.schema else None
    messages = [(str(role), named(text)) for role, text in request.messages]
    return Exchange(attempt, [*messages, *plain], schema, reply)
