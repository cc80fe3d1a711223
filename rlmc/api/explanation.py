"""What `explain` says before a run, and the same tree with real figures after one."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.models.usage import Usage
from rlmc.phrases import counted, dollars
from rlmc.planner import accuracy, drawing, forecasts, text_order
from rlmc.planner.dag import Dag
from rlmc.planner.estimates import Estimator
from rlmc.planner.plan import Plan, Rewrite
from rlmc.planner.pricing import THOROUGH
from rlmc.runtime.admission import admit, estimator, misfits, pack_notes
from rlmc.runtime.batches.plans import batch_offer
from rlmc.runtime.run import Run
from rlmc.runtime.session import Session


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found. Print it for the whole story.

    >>> birds = lambda P: P.lines().filter_llm("A bird? {text}")
    >>> rlmc.explain(birds, ["owl", "cat"], model=fake_model({"bird": True})).estimate.calls
    1
    """

    written: str
    """The plan before any rewrite."""
    plan: str
    """The plan that would run, with each operator's rows and cost."""
    rewrites: Sequence[str]
    """A sentence for each, with what it saves."""
    estimate: Usage
    """The likely cost, allowing for duplicates and the cache."""
    worst: Usage
    """If every row passes every model's test and every reply fills its limit, with no retries."""
    notes: Sequence[str]
    """Warnings, approximations and assumptions."""
    mermaid: str
    """The plan as a Mermaid chart."""

    def __repr__(self) -> str:
        parts = [f"Plan\n{_indented(self.plan)}"]
        if self.rewrites:
            rewrites = _indented("\n".join(self.rewrites))
            parts = [f"As written\n{_indented(self.written)}", f"Rewrites\n{rewrites}", *parts]
        parts.append(f"Likely    {self.estimate}\nAt worst  {self.worst}, not counting retries")
        return "\n\n".join([*parts, *self.notes])


def explanation(plan: Plan, session: Session) -> Explanation:
    estimates = estimator(plan, session, thorough=True)
    total, warnings = estimates.total(plan.dag), list(misfits(plan, estimates))
    try:
        warnings += filter(None, [admit(plan, session, estimates)])
    except Refused as refusal:
        warnings.append(f"A run would be refused. {refusal}")
    warnings += [approximation["message"] for approximation in plan.approximations]
    for node in plan.semantic:
        if isinstance(node, nodes.JoinLLM) and not node.candidates:
            warnings.append("A join's likely cost assumes that about one pair in 100 matches.")
        if not (endpoint := session.endpoint(node.task.model)).price:
            warnings.append(f"No price is known for {endpoint.name}, so it counts as $0.")
        warnings += endpoint.forecast()
    for step in plan.written.nodes:
        for at, child in enumerate(step.children):
            sample = estimates.profile(child).sample
            warnings += text_order.warnings(step, at, plan.catalog.schema(child), sample)
    if (offer := batch_offer(plan, session, estimates)) not in "".join(warnings):
        warnings.append(offer)
    warnings += pack_notes(plan, session)
    if any(estimates.cost(node).checked for node in plan.semantic):
        warnings.append(
            'The likely cost includes the check that pack="auto" makes, and assumes that it finds '
            "no harm. At worst, every row is asked alone."
        )
    warnings += forecasts.forecasts(plan.dag, session.sampling.confidence)
    if session.sampling.accuracy:
        warnings += accuracy.left_exact(plan.dag)
    elif not (session.sampling.within or session.ledger.passed_by(total.likely)):
        warnings += filter(None, [accuracy.saving(plan.dag, estimates)])  # or the warning has it
    if rows := session.sampling.sample:
        warnings.append(forecasts.trial(rows, plan.dag)["message"])
    fresh = Estimator(plan.catalog, session.form, size=THOROUGH)
    return Explanation(
        drawing.tree(plan.written, _estimated(estimates, plan.written)),
        drawing.tree(plan.dag, _estimated(estimates, plan.dag)),
        [_sentence(rewrite, fresh) for rewrite in plan.rewrites],
        total.likely,
        total.most,
        list(dict.fromkeys(warnings)),
        drawing.mermaid(plan.dag, _estimated(estimates, plan.dag)),
    )


def actuals(run: Run) -> str:
    def notes(node: nodes.Node) -> str:
        stats = run.stats[node]
        parts = [counted(stats.rows, "row")]
        if node.tasks:
            parts += [str(stats.usage), counted(stats.cached + stats.duplicates, "cache hit")]
            parts += [f"{stats.corrected:,} corrected"] * bool(stats.corrected)
        return ", ".join([*parts, f"{stats.seconds:.2f} s"])

    return drawing.tree(run.plan.dag, notes)


def _estimated(estimates: Estimator, dag: Dag) -> drawing.Notes:
    def notes(node: nodes.Node) -> str:
        profile = estimates.profile(node)
        rows = ("" if profile.likely == profile.most == 1 else "~") + counted(profile.rows, "row")
        if node in dag.limits:
            rows = f"up to {rows}"
        if forecasts.drawn_by(node, dag):
            rows = f"a sample of {rows}"
        return f"{rows}, {estimates.cost(node, dag).likely}" if node.tasks else rows

    return notes


def _sentence(rewrite: Rewrite, estimates: Estimator) -> str:
    saved = estimates.total(rewrite.before).likely - estimates.total(rewrite.after).likely
    if saved.usd > 0:
        saving = f"Saves about {dollars(saved.usd)}."
    elif saved.tokens > 0:
        saving = f"Saves about {counted(saved.tokens, 'token')}."
    else:
        saving = "No saving can be estimated before the run."
    return f"{rewrite.rule}: {rewrite.sentence} {saving}"


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())
