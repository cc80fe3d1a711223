"""What a ranking costs: by formula for pairs, and by a dry run for lists."""

import math
import zlib
from contextlib import suppress
from itertools import accumulate, pairwise

from rlmc.ir import nodes
from rlmc.ir.tasks import as_asked, as_lists
from rlmc.models.forms.base import comparison
from rlmc.models.forms.lists import ListForm
from rlmc.planner.estimates import Estimator
from rlmc.planner.pricing import QUICK, Cost
from rlmc.planner.profiles import Profile
from rlmc.planner.ranking import LEAST_LIST, Ranker, Shortlist, merged, split, together


def cost_of_ranking(
    node: nodes.Rank, costs: Estimator, groups: list[list[str]], rows: Profile
) -> Cost:
    """`groups` holds the distinct texts of each group in the sample."""
    texts = [text for group in groups for text in group]
    form = costs.form(as_lists(node.task)) if node.by_lists else None
    size = max(2, len(texts) * rows.likely / max(1, len(groups)))
    if isinstance(form, ListForm) and (list_rows := form.list_rows(texts)) >= LEAST_LIST:
        tried = min(len(texts), QUICK)
        deeper = 1 if node.k else math.log(size) / math.log(max(2, min(size, tried)))
        scale = rows.scaled(len(texts) / max(1, tried) * deeper)
        bounds = accumulate(map(len, groups), initial=0)
        numbers = [range(start, min(end, tried)) for start, end in pairwise(bounds)]
        return _dry_run(node, costs, Ranker(list_rows), texts, numbers, scale.scaled(1, 2))
    k = min(size, node.k or size)
    # Knuth's average for a partial quicksort, for each row.
    rounds = max(1, 2 + (2 * math.log(size) - 4.8 + 2 * math.log(size / k)) * k / size)
    items = [comparison(a, b) for a, b in pairwise(texts)]
    return costs.ask(as_asked(node.tasks), items, rows.scaled(rounds, 2 * rounds))[0]


def _dry_run(
    node: nodes.Rank,
    costs: Estimator,
    ranker: Ranker,
    texts: list[str],
    groups: list[range],
    scale: Profile,
) -> Cost:
    """A list that is not in the cache is given an arbitrary order."""
    total, search = Cost(), together([ranker.best(group, node.k) for group in groups])
    with suppress(StopIteration):
        questions = next(search)
        while True:
            lists = [question for question in questions if isinstance(question, Shortlist)]
            requests = merged(lists, ranker.list_rows)
            items = [tuple(texts[row] for row in rows) for rows in requests]
            cost, known = costs.ask(as_lists(node.task), items, scale)
            orders = [
                [rows[n - 1] for n in answer["order"]]
                if (answer := known[item])
                else sorted(rows, key=lambda row: zlib.crc32(str(row).encode()))
                for rows, item in zip(requests, items, strict=True)
            ]
            total += cost
            questions = search.send(list(split(lists, requests, orders)))
    return total
