"""A kitchen shop's files, all model-written, and a reader that answers about them by rules.

The reader knows each sentence of the files, with a few cue words. It answers a question with the
sentence whose cues the question shares. So it shows whether code works, and nothing of any model.
"""

import csv
import json
import random
import re
from email.message import EmailMessage
from typing import NamedTuple

from rlmc.ir.values import encode
from rlmc.tokens import count_tokens
from tests.provider import Provider, text_of

PRODUCTS = [  # our name, our price, their title, their price
    ("Brewmaster K2 kettle 1.7 L", 39.0, "Electric Water Boiler K-2 by Brewmaster (1700ml)", 34.5),
    ("Brewmaster K3 kettle 1.0 L", 29.0, "Brewmaster K-3 Compact Water Boiler", 31.0),
    ("Crispo two-slot toaster", 25.0, "CRISPO Toaster, 2 Slices, White", 25.0),
    ("Crispo four-slot toaster", 45.0, None, None),
    ("Whirl 600 W blender", 59.0, "Smoothie Maker Whirl 0.6kW", 49.0),
    ("Ferro cast-iron pan 28 cm", 42.0, "Ferro 11-inch Skillet, Cast Iron", 44.0),
    ("Ferro stockpot 8 L", 55.0, None, None),
    ("Gramm digital scale", 15.0, "Kitchen Weighing Balance (Gramm, LCD)", 13.0),
    (None, None, "Whirl Hand Mixer 300W", 22.0),
    (None, None, "Ferro 8-inch Skillet, Cast Iron", 30.0),
]
_BAD, _GOOD = "negative complaint complain problem unhappy", "positive praise happy satisfied"
THEMES = {
    "late delivery": (
        f"late delivery shipping delay slow courier {_BAD}",
        ["It turned up three weeks after the promised day.", "I waited a month for the parcel."],
    ),
    "broke early": (
        f"broke broken defect defective durability quality failed fault reliability {_BAD}",
        ["It stopped working on the ninth day.", "The handle came off within a fortnight."],
    ),
    "too noisy": (
        f"noise noisy loud {_BAD}",
        ["It wakes the whole house.", "We cannot talk while it runs."],
    ),
    "safety hazard": (
        f"safety hazard danger dangerous injury injured fire burn shock risk unsafe {_BAD}",
        ["Smoke poured from the base and scorched the counter.", "It gave my son a shock."],
    ),
    "praise": (_GOOD, ["Does just what I hoped.", "Best thing in my kitchen."]),
}
SUPPLIERS = [  # file, name, monthly fee, days of notice, whether it renews
    ("contracts/northwind.md", "Northwind Freight", 1200, 90, True),
    ("contracts/brightclean.txt", "BrightClean", 340, 30, False),
    ("contracts/paylane.html", "Paylane", 85, 14, True),
    ("contracts/boxwell.docx", "Boxwell Packaging", 610, 60, True),
]
_NOTICE = "notice terminate termination cancel cancellation days"
_FEE = "fee price cost monthly pay amount charge euros eur"
_RAISE = "From 1 July, the monthly fee of Northwind Freight rises to 1350 euros."


class Fact(NamedTuple):
    sentence: str
    cues: str
    value: object


def _terms(name, fee, days, renews):
    renewal = "rolls over for another year by itself" if renews else "simply ends after one year"
    return [
        Fact(f"This agreement is with {name}.", "supplier vendor party company name who", name),
        Fact(f"The shop pays {fee} euros each month.", _FEE, fee),
        Fact(f"Either side may leave by writing {days} days ahead.", _NOTICE, days),
        Fact(f"The term {renewal}.", "renew renews renewal auto automatic automatically", renews),
    ]


FACTS = [
    *(Fact(text, cues, theme) for theme, (cues, texts) in THEMES.items() for text in texts),
    *(fact for _, *terms in SUPPLIERS for fact in _terms(*terms)),
    Fact(_RAISE, f"{_FEE} change changes amend amendment raise increase new", 1350),
    Fact("Northwind Freight", "supplier vendor party company name who", "Northwind Freight"),
]


def write_files(folder):
    import docx

    (folder / "contracts").mkdir(parents=True)
    ours = [(f"S{n}", *row[:2]) for n, row in enumerate(PRODUCTS, 101) if row[0]]
    theirs = sorted(row[2:] for row in PRODUCTS if row[2])
    chance, reviews = random.Random(7), []
    for number in range(1, 121):
        sku = chance.choice(ours)[0]
        weights = [4, 3, 9 * (sku == "S105"), 2 * (sku in ("S101", "S104")), 6]
        [theme] = chance.choices(list(THEMES), weights)
        opening = chance.choice(["Bought in spring.", "A gift for my mother.", "My second order."])
        reviews.append((f"R{number}", sku, f"{opening} {chance.choice(THEMES[theme][1])}"))
    tables = {
        "our_catalogue.csv": [("sku", "name", "price"), *ours],
        "rival_catalogue.csv": [("title", "eur"), *theirs],
        "reviews.csv": [("id", "sku", "review"), *reviews],
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    for name, *terms in SUPPLIERS:
        lines = ["Service agreement", *(fact.sentence for fact in _terms(*terms))]
        if name.endswith(".docx"):
            document = docx.Document()
            for line in lines:
                document.add_paragraph(line)
            document.save(folder / name)
        else:
            shape = "<p>{}</p>" if name.endswith(".html") else "{}"
            (folder / name).write_text("\n\n".join(map(shape.format, lines)))
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "accounts@northwind.example", "Our terms"
    mail.set_content(f"Dear customer,\n\n{_RAISE}\n\nAll else stays as it is.")
    (folder / "contracts/letter.eml").write_bytes(bytes(mail))
    (folder / "contracts/unsigned.txt").write_text("")


class Reader(Provider):
    def __init__(self):
        super().__init__({})

    def _answer(self, call, messages, last, size):
        system = text_of(messages[0]) if messages[0]["role"] != "user" else ""
        schema = call.body.get("response_format", {}).get("json_schema", {}).get("schema")
        call.reply = _reply(system, last, schema)
        call.status, call.input_tokens, call.output_tokens = 200, size, count_tokens(call.reply)


def _reply(system, body, schema):
    question, _, layout = system.rpartition("\n\nEach line is an id and ")
    found = re.findall(r'^([LR]?)(\d+) ([{"].*)$', body, re.MULTILINE)
    rows = [(side, n, _text(json.loads(value))) for side, n, value in found]
    if not layout:
        return _value("", {"type": "string"}, body, body)
    if any(side == "R" for side, _, _ in rows):
        left, right = ([(n, _product(text)) for s, n, text in rows if s == x] for x in "LR")
        same = {i: [f"R{j}" for j, b in right if a is not None and a == b] for i, a in left}
        return "\n".join(f"L{i} {' '.join(ids) or 'none'}" for i, ids in same.items())
    whole = "\n".join(text for _, _, text in rows)
    if "into themes" in layout:
        names = [name for name in _themes(whole) if f'"{name}"' not in body]
        most = int((re.findall(r"at most (\d+)", body) or [99])[-1])
        return encode({"themes": [{"name": n, "meaning": f"About {n}."} for n in names[:most]]})
    if "Rank the rows" in layout:
        ranked = sorted(rows, key=lambda row: not _relevant("", question, row[2]))
        return " ".join(n for _, n, _ in ranked)
    if "one answer for them all" in layout:
        if schema:
            return encode(_value("", schema, question, whole, schema))
        return f"The rows are about: {', '.join(_themes(whole)) or 'contract terms'}."
    if schema:
        entry = _resolved(schema["properties"]["rows"]["items"], schema)
        answers = [_value("", entry, question, t, schema) | {"id": int(n)} for _, n, t in rows]
        return encode({"rows": answers})
    name = "".join(re.findall(r'value of "(\w+)"', layout))
    kind = {"type": "boolean" if "yes or no" in layout else "number", "description": layout}
    if labels := re.search(r"one of: (.*?)(?:\. | \(|\.?\n|\.?$)", layout):
        kind["enum"] = labels[1].split(" | ")
    said = {n: _value(name, kind, question, text) for _, n, text in rows}
    return "\n".join(
        f"{n} {('no', 'yes')[a] if isinstance(a, bool) else a}" for n, a in said.items()
    )


def _value(name, schema, question, text, root=None):
    schema = _resolved(schema, root)
    kinds = [_resolved(each, root) for each in schema.get("anyOf", [schema])]
    kind = next(each for each in kinds if each.get("type") != "null")
    facts = _relevant(name, question, text)
    if "properties" in kind:
        return {
            key: _value(key, each, question, text, root) for key, each in kind["properties"].items()
        }
    if "enum" in kind:
        return _label(kind["enum"], schema.get("description", ""), text)
    if kind.get("type") == "array":
        return [_value(name, kind["items"], question, fact.sentence, root) for fact in facts[:5]]
    if kind.get("type") in ("integer", "number"):
        facts = [fact for fact in facts if type(fact.value) is int]
    if not facts and len(kinds) > 1:
        return None
    if kind.get("type") == "boolean":
        return bool(facts and facts[0].value)
    if kind.get("type") in ("integer", "number"):
        return facts[0].value if facts else 0
    if not facts:
        return text.strip().partition("\n")[0]
    is_name = isinstance(facts[0].value, str) and facts[0].value in facts[0].sentence
    return facts[0].value if is_name and "quote" not in name else facts[0].sentence


def _relevant(name, question, text):
    """An output's own name counts for more than the question, which may ask for several."""
    known = [fact for fact in FACTS if fact.sentence in " ".join(text.split())]
    for words in _words(name), _words(question):
        asked = [fact for fact in FACTS if words & _words(fact.cues)]
        if asked:
            most = max(len(words & _words(fact.cues)) for fact in asked)
            least = most if any(fact.value in THEMES for fact in asked) else 1
            scores = {fact: len(words & _words(fact.cues)) for fact in known}
            return sorted((f for f in known if scores[f] >= least), key=lambda f: -scores[f])
    return []


def _label(labels, meanings, text):
    cues = _words(" ".join(fact.cues for fact in FACTS if fact.sentence in text))
    rare = cues - _words(_BAD)

    def fit(label):
        meaning = "".join(re.findall(rf"{re.escape(str(label))}: ([^;]*)", meanings))
        own = _words(str(label))
        is_rest = bool(own & {"other", "none", "neutral"})
        return len(own & rare), len(_words(meaning) & rare), len(own & cues), is_rest

    return max(labels, key=fit)


def _themes(text):
    counts = {name: sum(map(text.count, texts)) for name, (_, texts) in THEMES.items()}
    return sorted(filter(counts.get, counts), key=counts.get, reverse=True)


def _product(text):
    names = ((n, name) for n, row in enumerate(PRODUCTS) for name in (row[0], row[2]) if name)
    return next((n for n, name in names if name in text), None)


def _resolved(schema, root):
    return root["$defs"][schema["$ref"].split("/")[-1]] if "$ref" in schema else schema


def _text(value):
    return "\n".join(map(_text, value.values())) if isinstance(value, dict) else str(value)


def _words(text):
    return {word.removesuffix("s") for word in re.findall(r"[a-z]+", text.lower())}
