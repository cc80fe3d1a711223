"""Model-written turns, replayed on small model-written inputs.

The turns were written from what the root prompt showed, first mistakes included. The reader
follows rules. So these show that the harness works, and say nothing of any model's skill.
"""

import json
from datetime import date, timedelta
from itertools import combinations

KINDS = {"Who": "person", "Where": "location", "How many": "number"}
ASKED = [
    (date(2023, 1, 1) + timedelta(n * 5), 100 + n * n % 23, f"{[*KINDS][n * 7 % 11 % 3]} is {n} ?")
    for n in range(90)
]
LOG = "These lines hold 90 questions.\n\n" + "".join(
    f"Date: {day:%b %d, %Y} || User: {user} || Instance: {text}\n" for day, user, text in ASKED
)


def kind(text):
    return next(name for start, name in KINDS.items() if text.startswith(start))


def test_a_comparison_of_counts_before_a_date(scripted):
    count = """
counts = (
    P.%s
    .parse("Date: {day:%%b %%d, %%Y} || User: {user} || Instance: {question}", day=date, user=int)
    .where("day < date(2023, 10, 1)")
    .map_llm("What does this ask for? {question}", kind=Literal["person", "location", "number"])
    .group_by("kind").agg(n="count()")
    .collect()
)
print(counts)"""
    answer = 'n = {r["kind"]: r["n"] for r in counts}\nFinal = [n["location"], n["person"]]'
    models = scripted(count % "lines()", count % 'grep("^Date:")', answer, rules={"ask for": kind})
    early = [kind(text) for day, _, text in ASKED if day < date(2023, 10, 1)]
    assert models.ask(LOG).value == [early.count("location"), early.count("person")]
    assert "These lines hold" in models.told[1] and len(models.rows) == len(early)


def test_pairs_of_users(scripted):
    code = """
from itertools import combinations
labels = ["person", "location", "number"]
users = (P.grep(r"^Date:")
    .parse("Date: {day} || User: {user} || Instance: {q}", user=int)
    .map_llm("What type of answer does the question ask for? {q}", label=Literal[tuple(labels)])
    .group_by("user").agg(people="sum(label == 'person')", loc="sum(label == 'location')")
    .where("people >= 1 and loc >= 3").collect())
Final = list(combinations(sorted(u["user"] for u in users), 2))"""
    kinds = {user: [kind(text) for _, by, text in ASKED if by == user] for _, user, _ in ASKED}
    users = sorted(u for u, own in kinds.items() if "person" in own and own.count("location") >= 3)
    result = scripted(code, rules={"ask for": kind}).ask(LOG, returns=list[tuple[int, int]])
    assert result.value == list(combinations(users, 2)) != []


def test_a_needle(scripted):
    filler = "The sea—grey, endless—rolled on.\n" * 2000
    book = f"{filler}“We’ll give ye the ninetieth\nlay,” said the captain.\n{filler}"
    look = r"""
for m in re.finditer(r"\b\w+th\s+lay\b", P, re.I):
    print(m.start(), repr(P[max(0, m.start()-150):m.end()+150]), "\n---")
for hit in P.search("captain give lay", k=1):
    print(hit["line"], hit["text"][:300])
print(P.grep("ninetieth", around=2).collect())"""
    models = scripted(look, 'Final = "the ninetieth"')
    assert models.ask(book, returns=str).value == "the ninetieth"
    assert "ninetieth" not in models.turns[0].prompt
    assert "Error" not in models.told[1] and "'line': 2001" in models.told[1]


def test_a_log_diagnosis(scripted):
    log = "".join(
        f"2005.06.{n + 1:02} R{n % 3} KERNEL {'FATAL TLB error' if n % 6 == 1 else 'INFO ok'}\n"
        for n in range(28)
    )
    look = """
q = P.lines().parse("{day:%Y.%m.%d} {node} {comp} {level} {msg}", day=date)
print(q.group_by("level").agg(n="count()").collect())
top = (q.where("level == 'FATAL'").group_by("node")
    .agg(n="count()", first="min(day)", last="max(day)", msgs="unique(msg)")
    .sort("n", descending=True).limit(3).collect())
for t in top: print(t)"""
    answer = 't = top[0]\nFinal = [t["node"], t["n"], (t["last"] - t["first"]).days, t["msgs"]]'
    assert scripted(look, answer).ask(log).value == ["R1", 5, 24, ["TLB error"]]


def test_a_search_of_abstracts(scripted, tmp_path):
    titles = ["wing flutter", "heat flow in composite slabs", "slab drag", "shock waves"]
    rows = [
        {"id": f"d{n}", "title": title, "text": f"on {title} ."} for n, title in enumerate(titles)
    ]
    (path := tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    look = """
docs = [json.loads(c) for c in context]
kw = ["heat", "conduction", "composite", "slab"]
ranked = sorted(docs, key=lambda d: -sum(k in d["text"] for k in kw))[:2]
print([d["id"] for d in ranked])
print(P.rows().search("slab"))"""
    answer = """
papers = P.rows().where("'slab' in text").filter_llm("Is this about heat conduction? {title}")
Final = [r["id"] for r in papers.collect()]"""
    models = scripted(look, answer, rules={"heat conduction": lambda title: "heat" in title})
    assert models.ask(path, returns=list[str]).value == ["d1"]
    assert "['d1', 'd2']" in models.told[1] and "P.search(...)" in models.told[1]


def test_a_child_for_each_chapter(scripted):
    ships = {"Albatross": False, "Rachel": True, "Delight": True}
    book = "".join(
        f"CHAPTER {n}. The {ship}.\n\n“Seen the White Whale?”\n“{'Aye' if saw else 'No'}.”\n\n"
        for n, (ship, saw) in enumerate(ships.items(), 1)
    )
    delegate = r"""
@dataclass
class Meeting:
    ship: str
    saw: bool
meetings = {}
for c in P.chunks(tokens=20000, at=r"^CHAPTER \d+\.").collect():
    meetings[c["heading"]] = rlm("Which ship is this?", context=c["text"], returns=Meeting)
print([(m.ship, m.saw) for m in meetings.values()])"""
    look = r"""
hits = P.grep("white whale", around=1, ignore_case=True).limit(6).collect()
seen = rlm("Had they seen it? yes or no\n" + "\n".join(h["text"] for h in hits))
print(P[:100], seen)"""
    answer = 'Final = {"ship": P.split()[3].strip("."), "saw": seen.lower().startswith("yes")}'
    models = scripted(
        delegate,
        'Final = {m["ship"]: m["saw"] for m in meetings.values()}',
        children={"Which ship": [look, answer]},
        rules={"seen it?": lambda text: "Yes." if "Aye" in text else "No."},
    )
    result = models.ask(book)
    assert (result.value, result.details["children"]) == (ships, 3)
    assert "row['name']" in models.told[-1]
