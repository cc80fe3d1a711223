"""`rlmc search STORE QUERY`"""

import argparse
import json
import textwrap

from rlmc.cli.main import COMPLETE
from rlmc.cli.terminal import say, show
from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.sources.keywords import terms
from rlmc.store.addresses import names_a_store
from rlmc.store.store import Store, search

_SHOWN = 50  # words of each hit


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE", help="a folder, or chroma://HOST:PORT/COLLECTION")
    add("query", nargs="+", metavar="QUERY", help="any text; put -- before one that starts with -")
    add("-k", type=int, default=10, metavar="N", help="how many hits (default: 10)")
    add("--passages", action="store_true", help="allow several hits in one document")
    add("--no-embeddings", action="store_true", help="search by keyword alone")
    add("--json", action="store_true", help="print the hits in full, as a JSON list")


def execute(args: argparse.Namespace) -> int:
    query = " ".join(args.query)
    if not names_a_store(args.store):
        raise Refused(f"{args.store} is not a store. To make one: rlmc index STORE INPUT...")
    with Store(args.store, embeddings=False if args.no_embeddings else None) as store:
        hits = search(store, query, args.k, args.passages)
    if args.json:
        show(json.dumps(hits, indent=2))
    elif hits:
        show("\n\n".join(_shown(hit, set(terms(query))) for hit in hits))
    else:
        say("Nothing matches.")
    return COMPLETE


def _shown(hit: Row, wanted: set[str]) -> str:
    place = f"{hit['id']}:{hit['line']}" if hit["id"] == hit["file"] else str(hit["id"])
    source = f" in {hit['file']}" if hit["file"] and str(hit["file"]) not in place else ""
    speaker = f"{hit['speaker']}: " if "speaker" in hit else ""
    excerpt = textwrap.fill(speaker + _excerpt(hit["text"], wanted), 96)
    return f"{place}{source}  ({hit['score']:.2f})\n{textwrap.indent(excerpt, '    ')}"


def _excerpt(text: str, wanted: set[str]) -> str:
    """The run of words that holds the most of the query."""
    words = [word for word in textwrap.wrap(text, 40) for word in word.split()]
    found = [wanted.intersection(terms(word)) for word in words]
    starts = range(0, max(len(words) - _SHOWN, 0) + 10, 10)
    start = max(starts, key=lambda at: len(set().union(*found[at : at + _SHOWN])))
    end = start + _SHOWN
    return " ".join(["..."] * (start > 0) + words[start:end] + ["..."] * (end < len(words)))
