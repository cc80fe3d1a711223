"""What the root is told before its first turn, and what it can tell the user."""

import json

import pytest

import rlmc
from rlmc.testing import fake_model

LINES = "".join(f"item {n}\n" for n in range(200))
ODD = {"Odd?": lambda text: "odd" if int(text.split()[-1]) % 2 else "even"}
LABEL = "P.lines().map_llm('Odd? {text}', kind=Literal['odd', 'even'])"


def opening(scripted, P, **options):
    models = scripted("Final = 1")
    models.ask(P, **options)
    return models.told[0]


def test_the_first_lines_are_whole_and_the_rest_is_bounded(scripted):
    header = "Each line below is one reading. " * 30 + "A dash means none."
    told = opening(scripted, f"{header}\n\nUnits: mm\n" + f"{'9' * 5000}\n" * 1000)
    assert f'line 1: "{header}"\nline 3: "Units: mm"' in told and len(told) < 4500


def test_a_folder_is_a_short_tree_that_explains_its_counts(scripted, tmp_path):
    (tmp_path / "in/mail").mkdir(parents=True)
    for n in range(500):
        (tmp_path / f"in/mail/{n:03}.txt").write_text("Hello")
    (tmp_path / "in/notes.md").write_text("# Notes")
    (tmp_path / "in/blank.txt").write_text("\n")
    (tmp_path / "in/blob.bin").write_bytes(bytes(range(256)))
    told = opening(scripted, tmp_path / "in")
    assert "502 files" in told and "501 documents" in told and len(told) < 2500
    assert "mail/: 000.txt (5 B)," in told and "and 488 more (488 .txt)" in told
    assert "1 file had no text" in told and "blank.txt" in told and "blob.bin" in told


def first_offer(told):
    return told.partition("pay in full.\n")[2].partition("  # ")[0]


@pytest.mark.parametrize(
    ("first", "rule"),
    [
        (f"Final = {LABEL}.where(\"kind == 'odd'\").count()", "odd"),
        ("Final = P.lines().map_llm('Odd? {text}', kind=Labels({'odd': 'x', 'even': 'y'}))", "odd"),
        (
            "@dataclass\nclass K:\n    day: date | None\n"
            "Final = P.lines().map_llm('Odd? {text}', kind=K)",
            {"kind": {"day": None}},
        ),
    ],
)
def test_an_earlier_question_is_offered_and_is_then_free(scripted, first, rule):
    models = scripted(first, rules={"Odd?": rule})
    models.ask(LINES)
    paid = len(models.reads)
    models.scripts[""] = ["Final = 1"]
    models.ask(LINES)
    *classes, query = first_offer(models.told[-1]).split("\n")
    assert query.startswith("P.lines().map_llm('Odd? {text}', kind=") and "where" not in query
    models.scripts[""] = ["\n".join([*classes, f"Final = len({query}.collect())"])]
    assert models.ask(LINES).value == 200 and len(models.reads) == paid > 0


def test_themes_that_were_found_earlier_are_offered(caplog):
    query = "P.lines().cluster_llm('Odd? {text}', k=2)"
    told = []

    def root(text):
        told.append(text)
        return f"```python\nFinal = len({query}.collect())\n```"

    model = fake_model({"# Each turn": root, **ODD})
    first, second = (rlmc.ask("?", LINES, model=model) for _ in range(2))
    assert f"{query}  # free" in told[1] and second.usage.calls == 1 < first.usage.calls
    rlmc.ask("?", "item 0\n" + LINES.replace("item", "other"), model=model)
    assert "cluster_llm" not in told[2] and "budget" not in caplog.text


def test_only_what_the_cache_can_answer_is_offered(scripted, command):
    models = scripted(f"Final = {LABEL}.count()", children={"Again": ["Final = 1"]}, rules=ODD)
    models.scripts[""] = [f"Final = {LABEL}.collect()"]
    models.ask(LINES)

    def offered(P=LINES, **options):
        models.ask(P, "Again?", **options)
        return models.told[-1].partition("pay in full.\n")[2].partition("\n")[0]

    assert offered().endswith("# free")
    assert "partly cached" in offered(LINES + "item 777\n")
    assert not offered("item 0\n" + LINES.replace("item", "other"))
    assert not offered(model=models.model("another"))
    assert not offered(cache=False) and not offered(max_depth=0)
    command("cache", "clear")
    assert not offered()


@pytest.mark.parametrize("content", ["{", "[]", json.dumps({"format": 1, "queries": [1, [[], 2]]})])
def test_a_damaged_list_of_queries_does_no_harm(scripted, tmp_path, content):
    models = scripted(f"Final = len({LABEL}.collect())", rules=ODD)
    models.ask(LINES, cache=tmp_path)
    [path] = tmp_path.glob("queries/*.json")
    path.write_text(content)
    assert models.ask(LINES, cache=tmp_path).value == 200


def test_a_caveat_goes_beside_a_typed_answer(scripted, tmp_path):
    code = """n = len(P)
caveat("The file looks cut short.")
if n < 5:
    caveat(f"Only {n} characters.")
Final = n"""
    result = scripted("caveat('dropped')\n1 / 0", code).ask(
        "abc", returns=int, save=tmp_path / "a.rlm"
    )
    assert result.value == 3 and "Caveat: Only 3 characters." in result.notes
    assert result.details["caveats"] == ["The file looks cut short.", "Only 3 characters."]
    assert rlmc.rerun(tmp_path / "a.rlm", "a").details["caveats"] == ["Only 1 characters."]


LOG = "".join(
    f"U{n} {'FATAL' if n % 3 else 'INFO'} {'Okafor' if n == 40 else 'Lee'}\n" for n in range(300)
)


@pytest.mark.parametrize(
    ("code", "picked"),
    [
        ("Final = P.lines().where('line in [12, 41]').collect()", "12, 41"),
        (
            "ids = ['U11', 'U40']\nFinal = [r for r in rows if r['text'].split()[0] in ids]",
            "'U11', 'U40'",
        ),
        ("Final = [rows[i] for i in (0, 2, 5)]", "2, 5"),
        ("Final = rows[41]", "41"),
        ("Final = P.grep(r'^(U11|U40)\\b').count()", "'U11', 'U40'"),
        ("Final = [r for r in rows if r['text'].split()[2] == 'Okafor']", "'Okafor'"),
        ("Final = P[1400:1600]", "[1400:1600]"),
        ("Final = {'who': 'U40', 'n': len(rows)}", "'U40'"),
        ("Final = [r['line'] for r in rows if r['text'].split()[1] == 'FATAL'][:10]", None),
        ("Final = P.lines().where('line > 3').parse('{u} {l} {w}').limit(20).collect()", None),
        ("Final = P.grep(r'U7\\b|U\\d{3}').count()", None),
        ("Final = sorted(rows, key=lambda r: len(r['text']))[0]['text'][:100]", None),
    ],
)
def test_saving_warns_of_what_was_picked_by_eye(scripted, tmp_path, code, picked):
    models = scripted("rows = P.lines().collect()\nprint(rows[:45])", code)
    notes = models.ask(LOG, "What of U7?", save=tmp_path / "a.rlm").notes
    assert [f"{picked}." in note and "other data" in note for note in notes] == [True] * bool(
        picked
    )


def test_truth_values_that_are_text_are_pointed_out(scripted, tmp_path):
    (tmp_path / "in.csv").write_text("name,renews\na,True\nb,False\n")
    assert "strings, not bools, in: renews." in opening(scripted, rlmc.load(tmp_path / "in.csv"))
