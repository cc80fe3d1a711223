"""The language, interpreted naively: lists, Python's own eval, and one answer for each row."""

import itertools
import re
import statistics
from collections import Counter
from types import SimpleNamespace

import rlmc

FOLDS = {
    "count": len,
    "sum": lambda values: sum(values) if values else None,
    "max": lambda values: max(values, default=None),
    "median": lambda values: statistics.median(values) if values else None,
    "unique": lambda values: list(dict.fromkeys(values)),
}


def evaluate(expression, row):
    names = dict(row)
    for side in ("left", "right"):
        own = {k.removeprefix(f"{side}."): v for k, v in row.items() if k.startswith(f"{side}.")}
        names[side] = SimpleNamespace(**own)
    try:
        return eval(expression, {}, names)
    except TypeError:  # arithmetic or order on None
        return None


def paired(a, b):
    return {f"left.{k}": v for k, v in a.items()} | {f"right.{k}": v for k, v in b.items()}


class Rows:
    def __init__(self, rows, rules):
        self.value, self._rules = list(rows), rules

    def _then(self, rows):
        return Rows(rows, self._rules)

    def _rule(self, instruction):
        [rule] = [rule for phrase, rule in self._rules.items() if phrase in instruction]
        names = re.findall(r"{(.*?)}", instruction)
        if len(names) > 1 and "." not in names[0]:
            return rule, lambda row: [{name: row[name] for name in names}]
        return rule, lambda row: [row[name] for name in names]

    def rows(self):
        return self

    def using(self, when=None, votes=None, **_):
        if votes and hasattr(self, "_mapped"):  # a rule's votes always agree
            agreements = {f"{name}_agreement": 1.0 for name in self._mapped[1]}
            return self._then(row | agreements for row in self.value)
        if when is None:
            return self
        before, outputs = self._mapped
        pairs = zip(before, self.value, strict=True)
        return self._then(b if evaluate(when, a) else a | dict.fromkeys(outputs) for a, b in pairs)

    def map_llm(self, instruction, **outputs):
        rule, sent = self._rule(instruction)
        answers = [rule(*sent(row)) for row in self.value]
        answers = [a if isinstance(a, dict) else dict.fromkeys(outputs, a) for a in answers]
        result = self._then(row | answer for row, answer in zip(self.value, answers, strict=True))
        result._mapped = self.value, outputs
        return result

    def extract_llm(self, instruction, **outputs):
        rule, sent = self._rule(instruction)

        def extracted(row):
            found = dict.fromkeys(n for name in outputs for n in (name, f"{name}_quote"))
            for name, value in rule(*sent(row)).items():
                found[name] = rlmc.Quote(value) if name.endswith("_quote") else value
            return row | found

        return self._then(map(extracted, self.value))

    def filter_llm(self, instruction):
        rule, sent = self._rule(instruction)
        return self._then(row for row in self.value if rule(*sent(row)))

    def join_llm(self, other, instruction, on="True", how="inner", best=False, **_):
        """For candidates that are as many as the right rows."""
        rule, sent = self._rule(instruction)

        def kept(pairs):
            pairs = [pair for pair in pairs if rule(*sent(pair))]
            return sorted(pairs, key=lambda pair: -rule(*sent(pair)))[:1] if best else pairs

        return self.join(other, on, how, kept)

    def reduce_llm(self, instruction, by):
        rule, sent = self._rule(instruction)
        groups = self.group_by(by).groups
        summaries = {key: rule([sent(row)[0] for row in rows]) for key, rows in groups.items()}
        return self._then({by: key[0], "summary": text} for key, text in summaries.items())

    def rank_llm(self, instruction, k=None, by=None):
        if by:
            groups = map(self._then, self.group_by(by).groups.values())
            return self._then(r for rows in groups for r in rows.rank_llm(instruction, k).value)
        rule, sent = self._rule(instruction)
        return self._then(sorted(self.value, key=lambda row: rule(*sent(row)), reverse=True)[:k])

    def resolve_llm(self, instruction):
        """For a rule that is an equivalence."""
        rule, sent = self._rule(instruction)
        firsts, result = [], []
        for row in self.value:
            if not any(rule(*sent(first), *sent(row)) for first in firsts):
                firsts.append(row)
            number = [rule(*sent(first), *sent(row)) for first in firsts].index(True) + 1
            result.append(row | {"entity": number})
        return self._then(result)

    def cluster_llm(self, instruction):
        return self.map_llm(instruction, theme=str)

    def where(self, condition):
        return self._then(row for row in self.value if evaluate(condition, row))

    def rename(self, **names):
        new = {old: name for name, old in names.items()}
        return self._then({new.get(k, k): v for k, v in row.items()} for row in self.value)

    def drop(self, *columns):
        return self._then({k: v for k, v in r.items() if k not in columns} for r in self.value)

    def chunks(self, column, tokens):
        """For texts whose paragraphs each fill over half a chunk."""
        return self._then(r | {column: p} for r in self.value for p in r[column].split("\n\n"))

    def derive(self, **columns):
        for name, query in columns.items():
            if isinstance(query, Rows):
                columns[name] = repr(next((v for row in query.value for v in row.values()), None))
        if any(re.match("row_number|lag|lead", e) for e in columns.values()):
            return self.group_by().derive(**columns)
        return self._then(r | {k: evaluate(e, r) for k, e in columns.items()} for r in self.value)

    def agg(self, **columns):
        return (
            self.group_by().agg(**columns) if self.value else self._then([dict.fromkeys(columns)])
        )

    def select(self, *names, **columns):
        return self._then(
            {k: r[k] for k in (*names, *columns)} for r in self.derive(**columns).value
        )

    def explode(self, column):
        return self._then(row | {column: item} for row in self.value for item in row[column])

    def distinct(self, *columns):
        return self._then(rows[0] for rows in self.group_by(*columns).groups.values())

    def sort(self, key, descending=False):
        known = [row for row in self.value if evaluate(key, row) is not None]
        known.sort(key=lambda row: evaluate(key, row), reverse=descending)
        return self._then(known + [row for row in self.value if evaluate(key, row) is None])

    def limit(self, n):
        return self._then(self.value[:n])

    def union(self, *others):
        """For parts that have these three columns between them."""
        rows = [row for part in (self, *others) for row in part.value]
        blank = dict.fromkeys(["text", "n", "m"])
        return self._then(blank | row for row in rows)

    def join(self, other, on, how="inner", kept=list):
        keys = [on] if on in ("n", "m") else []
        on = f"left.{on} is not None and left.{on} == right.{on}" if keys else on
        blank, result = dict.fromkeys(("text", "n", "m")), []
        for row in self.value:
            pairs = map(paired, itertools.repeat(row), other.value)
            pairs = kept(pair for pair in pairs if evaluate(on, pair))
            if how in ("semi", "anti"):
                result += [row] * (bool(pairs) == (how == "semi"))
            else:
                pairs = pairs or [paired(row, blank)] * (how != "inner")
                result += [pair | {key: row[key] for key in keys} for pair in pairs]
        for row in other.value if how == "outer" else ():
            if not any(evaluate(on, paired(mine, row)) for mine in self.value):
                result.append(paired(blank, row) | {key: row[key] for key in keys})
        return self._then(result)

    def group_by(self, *keys):
        groups = {}
        for row in self.value:
            groups.setdefault(tuple(row[key] for key in keys), []).append(row)

        def fold(expression, rows):
            name, argument = re.fullmatch(r"(\w+)\((.*)\)", expression).groups()
            values = [evaluate(argument or "1", row) for row in rows]
            return FOLDS[name]([value for value in values if value is not None])

        def agg(**columns):
            return self._then(
                dict(zip(keys, key, strict=True)) | {k: fold(e, rows) for k, e in columns.items()}
                for key, rows in groups.items()
            )

        def window(expression, rows, at):
            name, argument = re.fullmatch(r"(\w+)\((.*)\)", expression).groups()
            if name in FOLDS:
                return fold(expression, rows)
            other = {"row_number": at, "lag": at - 1, "lead": at + 1}[name]
            return (
                evaluate(argument or str(at + 1), rows[other]) if 0 <= other < len(rows) else None
            )

        def placed():
            seen = Counter()
            for row in self.value:
                key = tuple(row[name] for name in keys)
                seen[key] += 1
                yield row, groups[key], seen[key] - 1

        def derive(**columns):
            return self._then(
                row | {k: window(e, rows, at) for k, e in columns.items()}
                for row, rows, at in placed()
            )

        def limit(n):
            return self._then(row for row, _, at in placed() if at < n)

        return SimpleNamespace(groups=groups, agg=agg, derive=derive, limit=limit)

    def count(self):
        return SimpleNamespace(value=len(self.value))
