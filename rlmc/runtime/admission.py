"""Before a plan runs: is it affordable, and are its models ready?"""

import sys
from collections.abc import Iterator

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.tasks import Task, as_asked, for_cheap_model
from rlmc.ir.votes import VOTED_KINDS
from rlmc.lang.locations import blame
from rlmc.models.forms.scores import no_choice
from rlmc.models.usage import Usage
from rlmc.phrases import clipped, counted
from rlmc.planner.accuracy import is_choice, left_exact, saving
from rlmc.planner.encoders import ROW_ERRORS
from rlmc.planner.estimates import Estimator
from rlmc.planner.pack_sizes import exemptions, is_checked
from rlmc.planner.plan import Plan
from rlmc.planner.pricing import QUICK, THOROUGH, Recall
from rlmc.planner.sampling import offer
from rlmc.runtime.accounts import CAPS
from rlmc.runtime.batches.plans import batch_offer, check_models
from rlmc.runtime.correcting import with_corrections
from rlmc.runtime.lanes.findings import caution
from rlmc.runtime.scopes import covered_by
from rlmc.runtime.session import Session


def estimator(plan: Plan, session: Session, thorough: bool = False) -> Estimator:
    """One that allows for the cache and corrections. Refuses what a model cannot give."""
    session.corrections.read(plan)
    for node in plan.semantic:
        with blame(node.at):
            for task in node.tasks:
                if task.cascade:
                    _check_cheap_model(task, session)
                if caveat := session.form(as_asked([task])).caveat:
                    session.gateway.note(caveat)
    for sentence in pack_notes(plan, session):
        session.gateway.note(sentence)
    for sentence in left_exact(plan.dag) if session.sampling.accuracy else ():
        session.gateway.note(sentence)
    size = THOROUGH if thorough or _all_pairs(plan) else QUICK
    return Estimator(plan.catalog, session.form, _metered_recall(session), size, session.findings)


def pack_notes(plan: Plan, session: Session) -> Iterator[str]:
    """Where `pack="auto"` cannot check, and where it found harm and is not in use."""
    yield from exemptions(plan.semantic, session.form)
    for node in plan.semantic:
        for task in [as_asked(node.tasks)] if isinstance(node, nodes.Map) else node.tasks:
            if task.kind in VOTED_KINDS and not is_checked(form := session.form(task)):
                yield from (caution(form, f) for f in session.findings(form) if f.found_harm)


def admit(plan: Plan, session: Session, estimates: Estimator) -> str | None:
    """Refuse an all-pairs join that cannot fit the budget. For any other plan, return a warning."""
    check_models(plan, session)
    for node in _all_pairs(plan):
        cost = estimates.cost(node)
        inputs = [estimates.profile(child) for child in node.children]
        is_certain = all(rows.likely == rows.most for rows in inputs)
        # Reasoning is only a guess, so a refusal must not rest on it.
        least = Usage(cost.likely.calls) if cost.likely.reasoning_tokens else cost.likely
        if is_certain and (cap := session.ledger.passed_by(least)):
            ways = "candidates=10 to judge only similar rows"
            if isinstance(node, nodes.JoinLLM):
                left, right = ({*nodes.find_all(nodes.Scan, side)} for side in node.children)
                both = "symmetric=True, " if left & right else ""
                ways += f", on=... to pair only rows that agree, {both}or a limit"
            raise Refused(
                f"{node.at}: {node.task.name} would judge {counted(cost.asked, 'pair')}, for about "
                f"{cost.likely}, which passes the cap on {CAPS[cap]}. Narrow it with {ways}. "
                f"Or {session.ledger.how_to_raise(cap)}"
            )
    likely = estimates.total(plan.dag).likely
    if not (cap := session.ledger.passed_by(likely)):
        return None
    return (
        f"This plan may need about {likely}. It will stop at the cap on {CAPS[cap]} and keep the "
        f"answers that it has. To finish, {session.ledger.how_to_raise(cap)}"
        f"{offer(plan.dag, plan.catalog, estimates)}"
        f"{(cheaper := saving(plan.dag, estimates)) and f' {cheaper}'}"
        f" {batch_offer(plan, session, estimates) if cap == 'usd' else ''}"
    ).rstrip()


def misfits(plan: Plan, estimates: Estimator) -> Iterator[str]:
    """Rows that will fail are better found before the others are paid for."""
    for node in plan.dag.nodes:
        if isinstance(node, nodes.Semantic) and (count := estimates.cost(node).too_long):
            endpoint = estimates.form(node.task).endpoint
            yield (
                f"{node.at}: {node.task.name} will fail on at least "
                f"{counted(count, node.task.shape)}, too long for the {endpoint.context:,} tokens "
                f"that {endpoint.name} reads. Split the text into chunks, or use a larger context."
            )
        if isinstance(node, nodes.Parse) and node.on_error == "fail":
            rows, errors = estimates.profile(node.child), []
            for row in () if "text" in rows.unknown else rows.sample:
                try:
                    node.line.read(row["text"])
                except ROW_ERRORS as error:
                    errors.append(f"{clipped(repr(row['text']), 100)}: {error}")
            if errors:
                yield (
                    f"{node.at}: parse fails on {len(errors):,} of the first "
                    f"{counted(len(rows.sample), 'row')}, such as {errors[0]}."
                )


def _metered_recall(session: Session) -> Recall:
    """Cached answers are validated before the run begins, and a validator may call DSPy."""
    if "dspy" in sys.modules:  # it is slow to import
        from rlmc.runtime import metering

        metering.install()
    return covered_by([*session.budgets, session.nested])(with_corrections(session))


def _check_cheap_model(task: Task, session: Session) -> None:
    if task.cascade and not task.cascade.cheap:
        if not is_choice(task.outputs[0]):
            raise no_choice(task.outputs[0])
        return
    cheap = session.form(for_cheap_model(task)).endpoint
    if cheap.identity == session.endpoint(task.model).identity:
        raise Refused(
            f"The cheap model and the main one are both {cheap.name}. Name a main model with "
            "--model NAME or model=..."
        )


def _all_pairs(plan: Plan) -> list[nodes.Matching]:
    matching = [node for node in plan.dag.nodes if isinstance(node, nodes.Matching)]
    return [node for node in matching if not (node.is_narrowed or node in plan.dag.limits)]
