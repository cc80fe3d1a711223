"""The HTML page of a run."""

import itertools
import json
import re

import pytest
from bs4 import BeautifulSoup

import rlmc
from rlmc.cli.main import main
from tests.provider import Provider, Reject, text_of
from tests.report.browser import CHROMIUM, chromium
from tests.report.examples import MARKUP, RULES, items, model, parity


def branching(P):
    kinds = parity(P)
    totals = kinds.group_by("kind").agg(n="count()").sort("kind")
    joined = kinds.join(totals, on="kind").select("text", "n")
    return {MARKUP: joined, "totals": totals, "lines": P.lines().count()}


def run_with_markup():
    """Markup in a row, a failed row, an error, an instruction and an output's name."""

    def refuse(call):
        if f"bad {MARKUP}" in call.rows:
            raise Reject(400, "content_filter", MARKUP)

    with Provider(RULES, before=refuse) as provider:
        rlmc.run(branching, [MARKUP, f"bad {MARKUP}", "item 2"], model=provider.model())


def test_the_page_has_the_plan_the_rows_and_the_exact_prompt(report):
    with Provider(RULES) as provider:
        result = rlmc.run(parity, items(range(70)), model=provider.model(), concurrency=1)
    page = report()
    scan, asking = (" ".join(step.text.split()) for step in page.select(".step"))
    assert re.fullmatch(r"P.lines 70 rows .*s", scan)
    assert re.search(rf"70 rows 2 requests \${result.usage.usd:.4f} .*s$", asking)
    assert len(page.select("#requests rect")) == 2
    assert [cell.text for cell in page.select("#result tbody tr")[1]][::4] == ["item 1", "odd"]
    call = provider.calls[0]
    shown = [block.text[1:] for block in page.select_one(".exchange").select("pre")]
    assert shown == [*map(text_of, call.body["messages"]), call.reply]


def test_data_stays_text_and_nothing_is_loaded(report):
    run_with_markup()
    page = report()
    assert not page.select("script, img, link, iframe, [src], #marker")
    assert all(link["href"].startswith("#") for link in page.select("[href]"))
    assert not re.search(r"url\(|@import", page.style.text)
    assert page.select_one("#failures").text.count(MARKUP) == 2
    assert MARKUP in [mark.text for mark in page.select(".step mark")]


def test_an_ask_shows_each_turn_with_its_children_inside(scripted, report, listed):
    children = {"Halve.": ["Final = rlm('Read.', context=P)"], "Read.": ["Final = 'leaf'"]}
    query = "print(P.lines().map_llm('Odd or even? {text}', kind=str).count().collect())"
    turns = [f"print({MARKUP!r})\n{query}", "Final = rlm('Halve.', context=P)"]
    scripted(*turns, children=children, rules=RULES).ask("item 1\nitem 2", MARKUP)
    assert [(run["kind"], run["title"]) for run in listed()] == [("ask", MARKUP)]
    page = report()
    first, second = page.select("#conversation > .turns > li")
    code, output = first.select("pre")
    assert code.text.strip() == turns[0] and f"{MARKUP}\n2" in output.text
    assert second.select_one(".child .child .code").text.strip() == "Final = 'leaf'"
    assert page.select_one(".answer").text.strip() == "leaf"
    assert page.select("#plan .step") and not page.select("script, img")


def test_a_chat_turn_is_recorded_as_chat(scripted, report, listed, tmp_path):
    models = scripted("Final = 'Hello to you.'")
    rlmc.Memory(tmp_path / "memory").reply("Hello.", **models.options)
    assert [(run["kind"], run["title"]) for run in listed()] == [("chat", "Hello.")]
    assert report().select_one(".answer").text.strip() == "Hello to you."


def test_a_model_with_no_price_is_not_shown_as_free(report):
    rlmc.run(parity, items(range(70)), model=model().name, budget=rlmc.Budget(calls=9))
    page = report()
    assert page.select_one(".figures b").text == "unknown"
    assert page.select_one(".waterfall .paid .number").text.endswith(" tokens")


def test_report_takes_the_latest_run_or_the_start_of_an_id(report, listed):
    rlmc.run(parity, "item 1", model=model())
    rlmc.run(branching, "item 1", model=model())
    assert report().h1.text.startswith("branching")
    assert report(listed()[0]["id"][:7]).h1.text.startswith("parity")


def test_report_says_what_is_wrong_and_overwrites_no_data(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["report"]) == 2 and "No run is recorded" in capsys.readouterr().err
    rlmc.run(parity, "", model=model())
    (tmp_path / "rows.csv").write_text("a,b")
    assert (
        main(["report", "--out", "rows.csv"]) == main(["report", "--out", "rows.csv/a.html"]) == 2
    )
    assert (tmp_path / "rows.csv").read_text() == "a,b"
    assert main(["report"]) == 0 and len(list(tmp_path.glob("rlmc-*.html"))) == 1


MEASURE = """<body><iframe width=%d height=900></iframe><script>
const frame = document.querySelector("iframe");
frame.onload = () => {
  const page = frame.contentDocument;
  const steps = [...page.querySelectorAll(".step")];
  document.body.textContent = JSON.stringify({
    title: page.title,
    made: page.querySelectorAll("script, img").length,
    spill: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    clipped: steps.filter(step => step.scrollHeight > step.clientHeight).length,
    boxes: steps.map(step => step.getBoundingClientRect()),
  });
};
frame.srcdoc = %s;
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("width", [400, 1200])
def test_in_a_browser_nothing_runs_spills_or_overlaps(report, tmp_path, width):
    run_with_markup()
    report()
    html = json.dumps((tmp_path / "report.html").read_text(encoding="utf-8")).replace(
        "<", "\\u003c"
    )
    (tmp_path / "frame.html").write_text(MEASURE % (width, html))
    seen = json.loads(BeautifulSoup(chromium(tmp_path / "frame.html", "--dump-dom"), "lxml").text)
    assert seen["title"] == "branching · rlmc run"
    assert (seen["made"], seen["spill"], seen["clipped"], len(seen["boxes"])) == (0, 0, 0, 8)
    for a, b in itertools.combinations(seen["boxes"], 2):
        is_beside = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
