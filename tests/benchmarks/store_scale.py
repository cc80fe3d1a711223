"""Index, search and grep a large generated corpus.

    python -m tests.benchmarks.store_scale SCRATCH [--documents 100000]

Each document is a 30 KB file. Words follow Zipf's law over a million distinct words, headed by the
commonest English ones. The default size needs 8 GB in SCRATCH. Delete that folder afterwards.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import rlmc
from rlmc.inputs import load

COMMON = """the of and to a in is that for it was on with as be by at this from or are an not have
but had they which you one his were all we when there can been has more if will would about what
so no out up into than them only some could time these two may then first any now such like over
even most made after also did many before must through back years where much way well down should
because each just those people how too little state good very make world still own see work long"""
VOCABULARY = 1_000_000
SIZE = 30_000
PATTERNS = [
    "needle in a haystack",
    r"\bneedle\b.*\b(hay|straw)stack",
    r"[a-z]+@[a-z]+\.org",
    "WORLD STILL",
]


class Language:
    def __init__(self, seed):
        spelling = np.random.default_rng(0)
        syllables = [c + v for c in "bcdfghklmnprstvwz" for v in ["a", "e", "i", "o", "u", "an"]]
        words = dict.fromkeys(COMMON.split())
        for picks in spelling.integers(len(syllables), size=(2 * VOCABULARY, 4)).tolist():
            length = 2 if len(words) < 3000 else 3 if len(words) < 100_000 else 4
            words["".join(syllables[pick] for pick in picks[:length])] = None
        self.words = np.array(list(words)[:VOCABULARY], object)
        weights = np.cumsum(1 / (np.arange(VOCABULARY) + 2.7) ** 1.07)
        self.shares = weights / weights[-1]
        self.random = np.random.default_rng(seed)

    def sample(self, count):
        return self.words[np.searchsorted(self.shares, self.random.random(count))].tolist()

    def document(self):
        words = self.sample(SIZE // 4)
        sentences = [" ".join(words[at : at + 15]).capitalize() for at in range(0, len(words), 15)]
        paragraphs = [". ".join(sentences[at : at + 5]) for at in range(0, len(sentences), 5)]
        return ".\n\n".join(paragraphs)[: SIZE - 1] + "\n"


def generate(folder, documents):
    language = Language(seed=1)
    for number in range(documents):
        path = folder / f"{number // 1000:03}" / f"{number:06}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        needle = "A Needle in a Haystack, from ann@example.org\n" if number % 1000 == 0 else ""
        path.write_text(needle + language.document())


def index(store, corpus):
    started = time.perf_counter()
    command = "import sys; from rlmc.cli.main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", command, "index", store, corpus], check=True)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--documents", type=int, default=100_000)
    args = parser.parse_args()
    corpus, folder = args.scratch / f"corpus-{args.documents}", args.scratch / "store"
    if not corpus.exists():
        generate(corpus, args.documents)
    shutil.rmtree(folder, ignore_errors=True)

    seconds = index(folder, corpus)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    disk = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"index: {seconds:.0f} s ({used.ru_utime + used.ru_stime:.0f} s of CPU)")
    print(f"peak memory: {used.ru_maxrss / 1000:.0f} MB; on disk: {disk / 1e9:.2f} GB")
    print(f"index again, nothing changed: {index(folder, corpus):.1f} s")

    store, language, times = rlmc.Store(folder, embeddings=False), Language(seed=2), []
    for _ in range(300):
        question = " ".join(language.sample(10)) + "?"
        started = time.perf_counter()
        assert len(store.search(question, k=10)) == 10
        times.append(1000 * (time.perf_counter() - started))
    print("search: median {:.1f} ms, p95 {:.1f} ms".format(*np.percentile(times, [50, 95])))

    for pattern in PATTERNS:
        started = time.perf_counter()
        found = sum(1 for _ in load(folder).grep(pattern, 0, True).read())
        print(f"grep -i {pattern}: {found} matches in {time.perf_counter() - started:.1f} s")
    print("load average: {:.1f} {:.1f} {:.1f}".format(*os.getloadavg()))


if __name__ == "__main__":
    main()
