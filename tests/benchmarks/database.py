"""Peak memory and CPU time to label a table and write the labels back, by key, to the same table.

python -m tests.benchmarks.database [ROWS [postgresql|sqlite|duckdb...]]
"""

import os
import sys
import tempfile

from tests.benchmarks.memory import COMMAND, measured
from tests.benchmarks.throughput import served
from tests.databases import Scratch
from tests.postgres import postgres

PROGRAM = (
    'P.rows().map_llm("What does this ask for? {text}", kind=Literal["person", "place"])'
    '.select("id", "kind")'
)


def measure(database, count, url):
    database(
        "drop table if exists questions",
        "create table questions (id integer primary key, text text, unread text)",
        f"with recursive k(n) as (select 0 union all select n + 1 from k where n < 999)"
        f" insert into questions select a.n * 1000 + b.n, 'Who wrote report number '"
        f" || (a.n * 1000 + b.n) || '?', '{'x' * 200}' from k a, k b where a.n < {count // 1000}",
    )
    out = "--out", database.url, "--out-table", "questions", "--out-key", "id"
    model = f"--model sim --api-base {url} --price 0.25,2 --max-usd 100".split()
    with tempfile.TemporaryDirectory() as scratch:
        figures = measured(scratch, COMMAND, "run", "-e", PROGRAM, database.url, *out, *model)
    assert database("select count(kind), count(*) from questions") == [(count, count)]
    return f"{count:>9,} rows {figures}"


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with served() as (model, _), postgres() as server, tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or ["postgresql"]:
            database = Scratch(
                f"{server}postgres" if name == "postgresql" else f"{name}:///{folder}/{name}_file"
            )
            figures = [measure(database, count, model.api_base) for count in (most // 10, most)]
            print(f"{name:10}", *figures, sep="   ", flush=True)
    print(f"load average {os.getloadavg()[0]:.1f}")
