"""Generated programs give what the naive interpreter gives, however they are planned and run."""

import contextlib
import re
import tempfile
import zlib
from collections import Counter
from typing import Literal

from hypothesis import example, given, settings
from hypothesis import strategies as st

import rlmc
from rlmc.planner.rules import RULES as REWRITES
from rlmc.testing import fake_model
from tests.planner.reference import Rows
from tests.provider import Provider, Reject

RULES = {
    "Which kind?": lambda text: "abc"[len(text) % 3],
    "How big?": lambda text: len(text),
    "Describe it.": lambda text: {"first": text[:2], "size": len(text) % 5},
    "Pull out": lambda text: (
        {"size": len(text), "size_quote": text.split()[0]} if "o" in text else {}
    ),
    "Any o?": lambda text: "o" in text,
    "Odd length?": lambda text: len(text) % 2 == 1,
    "Which theme?": lambda text: ("other", "even", "odd")[len(text) % 3],
    "Of the top kind?": lambda row: "abc"[len(row["text"]) % 3] == row["top"],
    "Same start?": lambda a, b: a[:1] == b[:1],
    "How alike?": lambda a, b: (a[:1] == b[:1]) * (1 + zlib.crc32((a + b).encode())),
    "Shorter?": lambda a, b: len(a) < len(b),
    # Joining is associative and not commutative, so any tree gives the same, if it keeps order.
    "Join up": lambda texts: "".join(t[1:-1] if t[:1] == "<" else t[:1] for t in texts).join("<>"),
    "Last in the alphabet": lambda text: text,
}
KINDS = "P.rows().map_llm('Which kind? {text}', kind=Literal['a', 'b', 'c'])"
TOP = f"{KINDS}.sort('kind', descending=True).limit(1).select('kind')"
LABELS = f"""Labels({KINDS}.agg(k='max(kind)').select(x="['a', 'b', 'c']").explode('x'))"""
BASE = ("text", "n", "m")
VOTED = ("first", "size", "size_agreement")
BACK = ".select(text='left.text', n='right.n', m='right.m')"
EITHER = (
    ".select(text='right.text if left.text is None else left.text', "
    "n='left.n if right.text is None else right.n', m={!r})"
)
JUDGES = [
    "'Shorter? {left.text} {right.text}'",
    "'Same start? {left.text} {right.text}', symmetric=True",
]
PAIR_TESTS = [
    "left.n == right.n",
    "left.n != right.n and right.n > 1",
    "left.n < 3 and left.n + 1 == right.n",
    "left.m == right.n and left.text != right.text",
    "right.n != 0 and left.n % right.n == 0",
]

# Each step has the columns that it needs, and those that it adds.
STEPS = [
    (".map_llm('Which kind? {text}', kind=Literal['a', 'b', 'c'])", (), ("kind",)),
    (".map_llm('How big? {text}', size=int)", (), ("size",)),
    (".map_llm('How big? {text}', n=int)", (), ()),
    (".map_llm('Describe it. {text}', first=str, size=int)", (), ("first", "size")),
    (".map_llm('Any o? {text}', has=bool).using(pack=2)", (), ("has",)),
    (".extract_llm('Pull out {text}', size=int, other=str).drop('size').derive(size='n')", (), ()),
    (".extract_llm('Pull out {text}', size=int).where('size is not None')", (), ("size",)),
    (".filter_llm('Any o? {text}')", (), ()),
    (".filter_llm('Odd length? {text}')", (), ()),
    (".map_llm('Describe it. {text}', first=str, size=int).using(votes=3)", (), VOTED),
    (".filter_llm('Odd length? {text}').using(votes=3)", (), ()),
    (".derive(n='n + int(size_agreement)')", VOTED, ()),
    (".filter_llm('Any o? {first}')", ("first",), ()),
    (".rank_llm('Last in the alphabet {text}')", (), ()),
    (".rank_llm('Last in the alphabet {text}', k=3)", (), ()),
    (".rank_llm('Last in the alphabet {text}', k=2, by='m')", (), ()),
    (".rank_llm('Last in the alphabet {text}', by='n')", (), ()),
    (".resolve_llm('Same start? {text}')", (), ("entity",)),
    (".map_llm('How big? {text}', some=int).using(when='m > 0')", (), ()),
    (""".map_llm('Any o? {text}', few=bool).using(when="kind == 'a'")""", ("kind",), ()),
    (".cluster_llm('Which theme? {text}')", (), ("theme",)),
    (""".where("theme != 'odd'")""", ("theme",), ()),
    (f".derive(top={TOP})", (), ("top",)),
    (f".derive(top={TOP}).filter_llm('Of the top kind? {{text}} {{top}}')", (), ("top",)),
    (".map_llm('Of the top kind? {top} {text}', is_top=bool)", ("top",), ()),
    (f".map_llm('Which kind? {{text}}', kind={LABELS})", (), ("kind",)),
    (".where('n > 1')", (), ()),
    (".where('m < 2')", (), ()),
    (".where('n != 0 and 6 // n > 2')", (), ()),
    (""".where("kind != 'a' and n < 4")""", ("kind",), ()),
    (".where('size > 3 or n == 1')", ("size",), ()),
    (".derive(n='n + 1')", (), ()),
    (".derive(twice='size * 2')", ("size",), ("twice",)),
    (".derive(text='text.upper()')", (), ()),
    (".derive(bit='[n, 1]').explode('bit')", (), ("bit",)),
    (".sort('m', descending=True)", (), ()),
    (".sort('text')", (), ()),
    (".distinct('n')", (), ()),
    (".limit(3)", (), ()),
    (".limit(12)", (), ()),
    (".limit(0)", (), ()),
    (".group_by('m').limit(1)", (), ()),
    (".group_by('kind').limit(2)", ("kind",), ()),
    (".derive(at='row_number()', before='lag(text)')", (), ("at",)),
    (".group_by('m').derive(at='row_number()')", (), ("at",)),
    (".group_by('m').derive(after='lead(n)', middle='median(n)')", (), ()),
    (".group_by('n').derive(most='max(size)')", ("size",), ()),
    (".where('at < 3')", ("at",), ()),
    (".rename(k='n').where('k < 4').rename(n='k')", (), ()),
    (
        ".map_llm('Describe it. {text}', first=str, size=int).drop('first').derive(first='text')",
        (),
        ("first", "size"),
    ),
    (r""".derive(bit="'a b c d\\n\\ne f g h'").chunks('bit', tokens=6)""", (), ()),
]
# Neighbours that ask a model are what fusion and ordering work on, so they come up often.
STEPS += [(a + b, (), x + y) for a, _, x in STEPS[:4:3] + STEPS[5:6] for b, _, y in STEPS[1:7:5]]
ENDINGS = [
    "",
    ".count()",
    ".limit(2)",
    ".sort('m', descending=True).limit(3)",
    ".select('text', k='n')",
    ".select('text', k='n').where('k > 1').limit(4)",
    ".group_by('m').agg(k='count()', total='sum(n)', most='median(m)', texts='unique(text)')",
    ".reduce_llm('Join up {text}', by='n')",
    ".reduce_llm('Join up {text}', by='n').where('n > 1')",
]


@st.composite
def chains(draw, start, columns=BASE, most=4):
    source, columns = start, set(columns)
    for _ in range(draw(st.integers(0, most))):
        step, _, added = draw(st.sampled_from([s for s in STEPS if columns >= set(s[1])]))
        source, columns = source + step, columns | set(added)
    return source, columns


@st.composite
def joins(draw, a, b):
    how = draw(st.sampled_from(["inner", "left", "outer", "semi", "anti"]))
    on = draw(st.sampled_from(["m", *PAIR_TESTS]))
    after = draw(st.sampled_from(["", ".where('left.n > 1')", ".where('right.n > 1')"]))
    back = "" if how in ("semi", "anti") else after + EITHER.format("m" if on == "m" else "right.m")
    return f"{a}.join({b}, on={on!r}, how={how!r}){back}"


@st.composite
def joins_by_model(draw, a, b):
    how = draw(st.sampled_from(["inner", "inner", "left", "semi", "anti"]))
    best = ["'How alike? {left.text} {right.text}', best=True"] * (how in ("inner", "left"))
    judge = draw(st.sampled_from(JUDGES + best))
    judge += draw(st.sampled_from(["", "", ", candidates=999"]))
    judge += draw(st.sampled_from(["", ", on='m'", f", on={draw(st.sampled_from(PAIR_TESTS))!r}"]))
    after = draw(st.sampled_from(["", *(f".where({test!r})" for test in PAIR_TESTS)]))
    back = {"inner": after + BACK, "left": after + EITHER.format("right.m")}.get(how, "")
    return f"{a}.join_llm({b}, {judge}, how={how!r}){back}"


@st.composite
def programs(draw):
    shared, columns = draw(chains("P.rows()"))
    shape = draw(st.sampled_from(["one", "one", "two", "union", "join", "join_llm", "join_llm"]))
    a, b = (draw(chains("q", columns, 2))[0] for _ in range(2))
    ending = draw(st.sampled_from(ENDINGS))
    if shape == "one":
        return shared, a + ending
    if shape == "two":
        return shared, f"{{'a': {a}{ending}, 'b': {b}}}"
    a, b = (f"{side}.select('text', 'n', 'm')" for side in (a, b))
    if shape == "union":
        joined = f"{a}.union({b}.drop('m'), {a}.select('m', 'n', 'text'))"
    else:
        joined = draw((joins if shape == "join" else joins_by_model)(a, b))
    return shared, draw(chains(joined, most=2))[0] + ending


WORDS = ["one", "two", "four", 'x "y"\n2 "z"', "ötö 日本", "owl " * 600, "on and on " * 200]
ROWS = st.fixed_dictionaries(
    {
        "text": st.builds("{}{}".format, st.sampled_from(WORDS), st.integers(0, 12)),
        "n": st.integers(0, 4),
        "m": st.none() | st.integers(0, 2),
    }
)
LONG_ROWS = [{"text": f"{WORDS[-1]}{n}", "n": n, "m": None} for n in range(9)]


def function_of(shared, result):
    def program(P):
        labels = (lambda query: str) if isinstance(P, Rows) else rlmc.Labels
        names = {"P": P, "Literal": Literal, "Labels": labels}
        return eval(result, names | {"q": eval(shared, names)})

    return program


def test_every_plan_gives_the_reference_result():
    fired = Counter()

    @settings(max_examples=200)
    @given(
        programs(),
        st.lists(ROWS, max_size=14),
        st.sampled_from([None, None, 1, 3]),
        st.sampled_from([1, 4, 32]),
        st.sampled_from(["off", "cold", "half", "warm"]),
        st.sets(st.sampled_from(list(REWRITES)), max_size=1),
    )
    @example(("P.rows()", f"q{STEPS[0][0]}{STEPS[1][0]}"), LONG_ROWS, None, 4, "off", set())
    def compare(source, rows, pack, concurrency, cache, disable):
        program = function_of(*source)
        naive = program(Rows(rows, RULES))
        expected = {k: v.value for k, v in naive.items()} if type(naive) is dict else naive.value
        with tempfile.TemporaryDirectory() as folder:
            options = {"model": fake_model(RULES, (0.25, 2)), "pack": pack, "disable": disable}
            options |= {"concurrency": concurrency, "cache": cache != "off" and folder}
            if cache in ("half", "warm"):
                rlmc.run(program, rows if cache == "warm" else rows[::2], **options)
            explained = rlmc.explain(program, rows, **options)
            result = rlmc.run(program, rows, **options)
        assert result.value == expected
        assert cache != "warm" or result.usage.calls == 0
        fired.update(re.match(r"\w+", sentence)[0] for sentence in explained.rewrites)

    compare()
    assert fired.keys() == REWRITES.keys(), "a rule was never exercised"


def test_an_incomplete_result_holds_only_rows_of_the_whole_one():
    """Aggregates are left out, since they cover the rows that were answered."""
    endings = Counter()

    def failing(rule, last):
        return lambda *texts: "unreadable" if texts[0][-1:] == last else rule(*texts)

    @settings(max_examples=120)
    @given(
        programs().filter(lambda source: not re.search(r"agg|count|reduce", source[1])),
        st.lists(ROWS, min_size=6, max_size=14),
        st.sampled_from("0123"),
        st.sampled_from([None, None, 2, 4, 8]),
    )
    @example(("P.rows()", "q"), LONG_ROWS, "0", 1)
    @example(("P.rows()", "q"), LONG_ROWS, "2", None)
    def compare(source, rows, last, calls):
        shared = source[0].replace("P.rows()", "P.rows().filter_llm('Keep? {text}')")
        program, rules = function_of(shared, source[1]), RULES | {"Keep?": lambda text: True}
        naive = program(Rows(rows, rules))
        if not calls:
            rules |= {
                name: failing(rules[name], last) for name in ("Keep?", "Which kind?")[last < "2" :]
            }
        options = {"model": fake_model(rules), "pack": 3, "budget": rlmc.Budget(calls=calls)}
        try:
            result = rlmc.run(program, rows, cache=False, **options)
        except rlmc.Refused as refusal:
            assert "passes the cap" in str(refusal)
            return
        pairs = (
            [(naive, result.partial)]
            if type(naive) is not dict
            else zip(naive.values(), result.partial.values(), strict=True)
        )
        for whole, found in pairs:
            assert not rows_in(found) - rows_in(whole.value)
            assert not result.complete or found == whole.value
            endings[result.stopped or result.complete, bool(found)] += 1

    compare()
    assert endings[False, True] and endings["calls", True], endings


def test_a_join_that_lacks_answers_gives_only_rows_of_the_whole_one():
    """Either side has failed rows, a pair is refused, and a cap may fall anywhere."""
    seen, sides = Counter(), ("q", "q.filter_llm('Keep? {text}')")
    kinds = [kind(*order) for kind in (joins, joins_by_model) for order in (sides, sides[::-1])]

    @settings(max_examples=80)
    @given(st.one_of(kinds), st.randoms(use_true_random=False), st.none() | st.integers(2, 9))
    def compare(source, dice, calls):
        texts = [f"{word}{n}" for word in WORDS[:3] for n in range(3)]
        rows = [{"text": t, "n": dice.randrange(5), "m": dice.randrange(4)} for t in texts]
        program, rules = function_of("P.rows()", source), RULES | {"Keep?": lambda t: t[-1] != "1"}
        whole, refused = program(Rows(rows, rules)).value, dice.sample(texts, dice.randint(1, 2))

        def before(call):
            is_filter = "Keep?" in call.prompt
            if set(refused) <= set(call.rows) and is_filter == (len(refused) == 1):
                raise Reject(400, "content_filter", "The content was filtered.")

        with Provider(rules, before) as provider, contextlib.suppress(rlmc.Refused):
            options = {"model": provider.model(), "budget": rlmc.Budget(calls=calls)}
            result = rlmc.run(program, rows, cache=False, pack=5, **options)
            assert not rows_in(result.partial) - rows_in(whole)
            assert not result.complete or result.partial == whole
            seen[re.search(r"how='(\w+)'", source)[1]] += not result.complete and any(
                result.partial
            )

    compare()
    assert all(seen[how] for how in ("inner", "left", "outer", "semi", "anti")), seen


def rows_in(table):
    """Entities are numbered as they are met, so a missing row may shift the numbers."""
    return Counter(repr(sorted((row | {"entity": 0}).items())) for row in table)
