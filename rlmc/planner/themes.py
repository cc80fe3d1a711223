"""How much cluster_llm shows a model to find its themes, and what that is likely to cost."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.themes import MOST_THEMES, labelling, proposing
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts, leaf_room
from rlmc.models.forms.themes import ThemeRequest, ThemesForm
from rlmc.planner.costs import texts_sent
from rlmc.planner.estimates import Estimated, Estimator, estimate
from rlmc.planner.pricing import Cost
from rlmc.planner.profiles import Profile
from rlmc.planner.stand_ins import USUAL_LABELS, typical_labels

FIRST_ROWS, FURTHER_ROWS = 120, 300  # in the first look, and in each look at "other"
TRIAL_ROWS = 600  # labelled first, so that most rows meet the final themes at their first asking
TRIAL_LOOKS, LAST_LOOKS = 4, 3
_SHARE = 0.12  # of the input's text, which the first look shows
_LEAST_ROWS, _SMALLEST_LOOK = 12, 2400  # rows and characters. Less would only need more looks.
_LEAST_SHOWN, _MOST_SHOWN = 600, 48_000  # characters: of a row, and in a look
_ASKED_AGAIN = 0.05  # the share of rows that is taken to fall to "other" at first


def varied(texts: Iterable[str]) -> list[str]:
    """The distinct texts, with those that add no word to the ones before them last."""
    seen: set[str] = set()
    fresh, stale = list[str](), list[str]()
    for text in dict.fromkeys(texts):
        words = set(re.findall(r"[^\W\d]+", text[: 4 * _LEAST_SHOWN].casefold()))
        (stale if words <= seen else fresh).append(text)
        seen |= words
    return fresh + stale


def look_at(
    texts: Sequence[str],
    total: float,
    known: Mapping[str, str | None],
    k: int | None,
    form: Form,
    is_first: bool,
) -> Parts:
    """A request about the first few of these rows. The whole input has `total` characters."""
    assert isinstance(form, ThemesForm)
    share = min(_MOST_SHOWN, max(_SMALLEST_LOOK, _SHARE * total))
    most, allowance = (FIRST_ROWS, share) if is_first else (FURTHER_ROWS, _MOST_SHOWN)
    rows: list[str] = []
    for text in texts[:most]:
        allowance -= min(len(text), _LEAST_SHOWN)
        if allowance < 0 and len(rows) >= _LEAST_ROWS:
            break
        rows.append(text)
    look = ThemeRequest(known, k and k - len(known), max(_LEAST_SHOWN, int(share / len(rows))))
    while len(rows) > 1 and form.body_tokens([Item(look.about(rows))]) > leaf_room(form):
        rows = rows[: len(rows) * 3 // 4]
    return look.about(rows)


@estimate.register
def _themes(node: nodes.Themes, costs: Estimator, rows: Profile) -> Estimated:
    """The themes are not known yet, so even answers that the cache has are priced."""
    found = texts_sent(node.task.inputs, costs.catalog.schema(node.child), rows)
    if not (texts := list(filter(None, found))):
        return rows.awaiting(node.writes), Cost()
    items, total = [(text,) for text in texts], sum(map(len, texts)) * rows.likely
    limit, some = node.k or MOST_THEMES, varied(texts[: 2 * FURTHER_ROWS])
    usual, fullest = typical_labels(min(limit, USUAL_LABELS)), typical_labels(limit)

    def looking(shown: Sequence[str], known: Mapping[str, str | None]) -> Cost:
        task = proposing(node.task)
        item = look_at(shown, total, known, limit + len(known), costs.form(task), not known)
        return costs.ask(task, [item], Profile(()))[0]

    first, labels = looking(some, {}), costs.ask(labelling(node.task, usual), items, rows)[0]
    others = round(_ASKED_AGAIN * min(rows.rows, TRIAL_ROWS))
    likely = first + labels + labels.scaled(others / rows.rows) + looking(some[: others + 1], usual)
    rounds = 1 + LAST_LOOKS + TRIAL_LOOKS * min(1, TRIAL_ROWS / rows.rows)
    most = costs.ask(labelling(node.task, fullest), items, rows)[0].most * round(rounds + 0.5)
    most += looking(some, fullest).most * (1 + TRIAL_LOOKS + LAST_LOOKS)
    return rows.awaiting(node.writes), replace(likely, most=most)
