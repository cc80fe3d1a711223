"""The time to check a quote, and the cost and memory of extract_llm on a simulated provider.

python -m tests.benchmarks.evidence DATA [PAPERS]
"""

import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import rlmc
from rlmc.ir import quote_search
from rlmc.tokens import count_tokens
from tests.benchmarks.memory import COMMAND, measured
from tests.provider import PRICE, Provider

EXTRACT = 'P.documents().extract_llm("Read this. {text}", count=int, sizes=list[int], aim=str)'
NOTHING = dict.fromkeys(["count", "count_quote", "sizes", "sizes_quote", "aim", "aim_quote"])


def answer(row):
    text = row["text"] if isinstance(row, dict) and "text" in row else json.dumps(row)
    found = list(re.finditer(r"(?<= )(\d+) (?:patients|barrels)(?=[ .,])", text))
    if isinstance(row, dict) and "text" not in row:  # rivals
        return NOTHING | {"count": row["count"][0]["value"]}
    sizes = {"sizes": [int(m[1]) for m in found], "sizes_quote": [m[0] for m in found]}
    return NOTHING | (
        sizes | {"count": int(found[0][1]), "count_quote": found[0][0]} if found else {}
    )


def checking(papers):
    """Each quote is from the text's end, and is the first to be checked against that text."""
    whole = "\n".join(papers)
    for size in 50_000, 500_000:
        times = {"exact": [], "disturbed": [], "absent": []}
        for start in range(0, len(whole) - size, (len(whole) - size) // 20):
            text = whole[start : start + size]
            words = re.findall(r"(?<=\s)[a-z]+(?: [a-z]+){5,30}(?=\s)", text)[-1]
            quotes = words, words.upper().replace(" ", "  "), f"{words} unheard-of"
            for kind, quote in zip(times, quotes, strict=True):
                quote_search._traced.cache_clear()
                before = time.process_time()
                span = quote_search.find(quote, text)
                times[kind].append(1000 * (time.process_time() - before))
                assert bool(span) == (kind != "absent")
        shown = (
            f"{k} {statistics.median(t):.2f} ms (most {max(t[1:]):.2f})" for k, t in times.items()
        )
        print(f"{size:,} characters:", *shown, sep="  ")


def book(text, provider):
    program = lambda P: eval(EXTRACT, {"P": P})  # noqa: E731
    result = rlmc.run(program, text, model=provider.model(), cache=False)
    floor = (count_tokens(text) * PRICE[0] + PRICE[1]) / 1e6
    assert result.complete
    print(f"{count_tokens(text):,} tokens: {result.usage}, {result.usage.usd / floor:.2f} floors")


def memory(papers, provider, most):
    for count in 100, most:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "in").mkdir()
            for n in range(count):  # each copy is marked all through, so that no part is a repeat
                text = papers[n % len(papers)].replace(" the ", f" the copy{n} ")
                Path(scratch, "in", f"{n}.txt").write_text(text, encoding="utf-8")
            flags = *provider.flags(), "--max-usd", "100", "--out", "out.jsonl"
            figures = measured(scratch, COMMAND, "run", "-e", EXTRACT, "in", *flags)
            assert len(Path(scratch, "out.jsonl").read_bytes().splitlines()) == count
        print(f"{count:,} papers: {figures}")


if __name__ == "__main__":
    data = Path(sys.argv[1])
    papers = [p.read_text("utf-8") for p in sorted(data.glob("evidence-inference/papers/*"))]
    checking(papers)
    with Provider({"Read this": answer}) as provider:
        book((data / "moby-dick" / "moby-dick.txt").read_text("utf-8"), provider)
        memory(papers, provider, int(sys.argv[2]) if sys.argv[2:] else 1000)
