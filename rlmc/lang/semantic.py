"""The operators that ask a model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.expressions import Ref
from rlmc.ir.extraction import with_quotes
from rlmc.ir.subqueries import MOST_LABELS
from rlmc.ir.tasks import OnError, Task
from rlmc.ir.themes import THEME
from rlmc.lang.arguments import (
    Names,
    count_of,
    error_mode,
    keys_of,
    names_of,
    optional_count,
    packing,
)
from rlmc.lang.builder import Builder, located, rows_of
from rlmc.lang.cascades import make_cascade
from rlmc.lang.expressions import Expression
from rlmc.lang.joins import check_matching, check_similarity
from rlmc.lang.tasks import make_demos, make_task
from rlmc.lang.votes import check_votes


class SemanticOperators(Builder):
    @located
    def extract_llm(self, instruction: Any, /, **outputs: Any) -> Self:
        """Read all of each row, however long. Each output `x` comes with a checked `x_quote`.

        An output is None if the text does not say. A list has a list of quotes, one for each item.
        A long text is read in overlapping parts: lists are joined without repeats, and where parts
        disagree on a single value, the model chooses between them.

        >>> model = fake_model({"contract": {"fee": 300, "fee_quote": "fee is 300"}})
        >>> terms = lambda P: P.documents().extract_llm("A contract: {text}", fee=int, term=str)
        >>> [row] = rlmc.run(terms, "Hire.\\nThe fee is 300 euros.", model=model).value
        >>> row["fee"], row["fee_quote"].line, row["term"]
        (300, 2, None)
        """
        [task] = self._tasks("extract", instruction, outputs)
        if not task.outputs:
            raise Refused("extract_llm needs an output, as in extract_llm('{text}', fee=float).")
        task = replace(task, outputs=with_quotes(task.outputs))
        return self._then(nodes.Extract(self._rows, tasks=(task,)))

    @located
    def map_llm(self, instruction: Any, /, **outputs: Any) -> Self:
        """Add typed outputs to each row.

        `instruction` names the `{columns}` that are sent, or is a `dspy.Signature`. Each keyword
        is an output, with any type that pydantic validates.

        >>> model = fake_model({"How long": len})
        >>> sizes = lambda P: P.rows().map_llm("How long is {word}?", size=int)
        >>> rlmc.run(sizes, [{"word": "owl"}], model=model).value
        [{'word': 'owl', 'size': 3}]
        """
        tasks = self._tasks("map", instruction, outputs)
        if not tasks[0].outputs:
            raise Refused("map_llm needs an output, as in map_llm('... {text}', topic=str).")
        return self._then(nodes.Map(self._rows, tasks=tasks))

    @located
    def filter_llm(self, instruction: Any, /) -> Self:
        """Keep the rows for which the answer is yes.

        `instruction` names the `{columns}` that are sent, or is a `dspy.Signature` with one bool.

        >>> model = fake_model({"a bird": lambda word: word == "owl"})
        >>> birds = lambda P: P.rows().filter_llm("Is {word} a bird?")
        >>> rlmc.run(birds, [{"word": "owl"}, {"word": "cat"}], model=model).value
        [{'word': 'owl'}]
        """
        tasks = self._tasks("filter", instruction, {"keep": bool})
        return self._then(nodes.Filter(self._rows, tasks=tasks))

    @located
    def join_llm(
        self,
        other: Builder,
        instruction: Any,
        /,
        *,
        on: Expression | Sequence[str] | None = None,
        candidates: int | None = None,
        symmetric: bool = False,
        how: Literal["inner", "left", "semi", "anti"] = "inner",
        best: bool = False,
        similar: Literal["spelling", "meaning"] = "spelling",
    ) -> Self:
        """The pairs for which the answer is yes, with columns `left.x` and `right.x`.

        Every pair is judged, unless `on` or `candidates` (the k most similar right rows) narrows
        them. Rows are `similar` by spelling, or by meaning too. With `symmetric`, one verdict
        serves both orders of a pair. `how` is as in `join`, and a semi or anti join stops asking
        about a row once it has a match. With `best`, the model picks one partner, or none.
        A `dspy.Signature` as the instruction has one bool output, and inputs named as in
        `left_name` and `right_name`.

        >>> model = fake_model({"the same": lambda a, b: a.lower() == b.lower()})
        >>> ask = "Are {left.n} and {right.n} the same?"
        >>> pairs = lambda P: P["a"].rows().join_llm(P["b"].rows(), ask)
        >>> rlmc.run(pairs, {"a": [{"n": "Owl"}], "b": [{"n": "OWL"}]}, model=model).value
        [{'left.n': 'Owl', 'right.n': 'OWL'}]
        """
        check_matching(how, best, symmetric)
        check_similarity(similar, candidates)
        keys = keys_of(on)
        return self._then(
            nodes.JoinLLM(
                self._rows,
                rows_of(other),
                symmetric,
                how=how,
                best=best,
                similar=similar,
                candidates=optional_count("candidates", candidates),
                tasks=self._tasks("join", instruction, {"match": bool}),
                on=None if keys or on is None else self._read(on),
                equal=tuple((Ref(key), Ref(key)) for key in keys),
            )
        )

    @located
    def reduce_llm(self, instruction: Any, /, by: Names | None = None, **outputs: Any) -> Self:
        """One answer from all rows, or from each group. With no outputs, it is text.

        `by` names the columns to group by. Each other keyword is a typed output.

        >>> model = fake_model({"Sum up": " and ".join})
        >>> summary = lambda P: P.lines().reduce_llm("Sum up. {text}")
        >>> rlmc.run(summary, ["owls", "cats"], model=model).value
        'owls and cats'
        """
        named = outputs or not isinstance(instruction, str)
        tasks = self._tasks("reduce", instruction, outputs if named else {"summary": str})
        node = nodes.Reduce(self._rows, names_of(by), tasks=tasks)
        return self._then(node if named or node.by else nodes.Value(node, "summary"))

    @located
    def rank_llm(self, instruction: str, /, k: int | None = None, by: Names | None = None) -> Self:
        """The rows, or the top `k`, best first; with `by`, within each group.

        The instruction is the criterion. Groups come in first-seen order.

        >>> longest = lambda P: P.rows().rank_llm("The longest {word}", k=1)
        >>> words = [{"word": "owl"}, {"word": "heron"}]
        >>> rlmc.run(longest, words, model=fake_model({"longest": len})).value
        [{'word': 'heron'}]
        """
        tasks = self._tasks("rank", instruction, {"better": Literal["a", "b"]})
        return self._then(nodes.Rank(self._rows, optional_count("k", k), names_of(by), tasks=tasks))

    @located
    def resolve_llm(
        self,
        instruction: str,
        /,
        candidates: int | None = None,
        *,
        similar: Literal["spelling", "meaning"] = "spelling",
    ) -> Self:
        """Add `entity`, a number shared by rows that are the same thing.

        Every pair is judged, unless `candidates` narrows that to each row's k most similar: by
        spelling, or with `similar="meaning"` by embeddings too.

        >>> model = fake_model({"same bird": lambda a, b: a.lower() == b.lower()})
        >>> birds = lambda P: P.lines().resolve_llm("The same bird? {text}").select("entity")
        >>> rlmc.run(birds, ["Owl", "heron", "OWL"], model=model).value
        [{'entity': 1}, {'entity': 2}, {'entity': 1}]
        """
        [task] = self._tasks("resolve", instruction, {"match": bool})
        columns = dict.fromkeys(re.sub(r"^(left|right)\.", "", name) for name in task.inputs)
        inputs = tuple(f"{side}.{name}" for side in ("left", "right") for name in columns)
        check_similarity(similar, k := optional_count("candidates", candidates))
        return self._then(
            nodes.Resolve(
                self._rows, candidates=k, similar=similar, tasks=(replace(task, inputs=inputs),)
            )
        )

    @located
    def cluster_llm(self, instruction: str, /, k: int | None = None) -> Self:
        """Add `theme`: one of at most `k` labels that the model finds in the rows, or "other".

        Each theme's one-line meaning is in `theme_meaning`, if a later step names that.

        >>> model = fake_model({"What is wrong": lambda text: text.split()[-1]})
        >>> themes = lambda P: P.lines().cluster_llm("What is wrong? {text}").select("theme")
        >>> rlmc.run(themes, ["It came late", "It is broken", "Too late"], model=model).value
        [{'theme': 'late'}, {'theme': 'broken'}, {'theme': 'late'}]
        """
        tasks, k = self._tasks("cluster", instruction, {THEME: str}), self._value(k)
        if (optional_count("k", k) or 0) >= MOST_LABELS:
            raise Refused(f"k is less than {MOST_LABELS}, since every request lists the themes.")
        return self._then(nodes.Themes(self._rows, k, tasks=tasks))

    @located
    def using(
        self,
        *,
        model: Any = None,
        pack: int | Literal["auto"] | None = None,
        examples: Iterable[Mapping[str, Any]] | None = None,
        on_error: OnError | None = None,
        reasoning: bool | None = None,
        name: str | None = None,
        when: Expression | None = None,
        cheap: Any = None,
        accuracy: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
        confidence: float | None = None,
        votes: int | None = None,
    ) -> Self:
        """Set options on the semantic operator just before.

        `model` is a model or an alias, `pack` the most rows in a request, and `examples` dicts
        with every input and output. With `on_error="null"`, which `parse` takes too, a failed row
        gets None. With a target (`accuracy`, or `precision` and `recall`), a classifier trained
        during the run, or else the `cheap` model, decides the rows that it is sure enough of.
        With `reasoning`, the model writes out its reasoning before each answer, as in DSPy's
        ChainOfThought. With `votes`, each row is judged in different packs and the majority wins,
        and a map adds `x_agreement` for each output `x`.

        With `pack="auto"`, a check on a sample finds the largest pack that does no harm.

        A `map_llm` sends only the rows for which `when` is true. The others get None.

        >>> alone = lambda P: P.lines().filter_llm("A bird? {text}").using(pack=1)
        >>> rlmc.run(alone, ["owl", "wren"], model=fake_model({"bird": True})).usage.calls
        2
        """
        error_mode(on_error)
        if not isinstance(reasoning, bool | None):
            raise Refused(f"reasoning is True or False, not {reasoning!r:.100}.")
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise Refused(f"An operator's name is an identifier, not {name!r}.")
        given = {"model": model, "name": name, "reasons": reasoning, "on_error": on_error}
        options = {k: v for k, v in given.items() if v is not None} | packing(pack)
        if votes is not None:
            options["votes"] = votes if count_of("votes", votes) > 1 else None
        node = self._rows
        if when is not None:
            if not isinstance(node, nodes.Map):
                raise Refused("when goes with map_llm. For any other step, use .where(...) first.")
            options["when"] = self._read(when)
        figures = {"accuracy": accuracy, "precision": precision, "recall": recall}
        is_cascade = any(each is not None for each in (cheap, confidence, *figures.values()))
        is_only_option = len(options) == 1 and not (examples or is_cascade)
        if isinstance(node, nodes.Parse) and on_error and is_only_option:
            return self._then(replace(node, on_error=on_error))
        if not isinstance(node, nodes.Semantic):
            raise Refused("using() goes straight after a semantic operator, such as map_llm.")
        if is_cascade:
            options["cascade"] = make_cascade(node, cheap, confidence=confidence, **figures)
        if reasoning and node.task.kind not in ("map", "filter", "reduce", "extract"):
            raise Refused(
                f"{node.name} replies with lists of rows, which leave no place for reasoning. Ask "
                "with map_llm or filter_llm before or after it, or name a reasoning model."
            )
        if examples is not None:
            options["demos"] = make_demos(replace(node.task, **options), examples)
        node = replace(node, tasks=(replace(node.task, **options),))
        check_votes(node)
        return self._then(
            self._node.with_children(node) if isinstance(self._node, nodes.Value) else node
        )

    def _tasks(self, kind: str, instruction: Any, outputs: Mapping[str, Any]) -> tuple[Task]:
        return (make_task(kind, instruction, outputs, self._parameters),)
