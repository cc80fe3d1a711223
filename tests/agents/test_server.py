"""`rlmc mcp`, through the official client."""

import asyncio
import csv
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager, closing

import pytest
from mcp import Client, StdioServerParameters

import rlmc
from rlmc.agents.folders import Folders
from rlmc.agents.server import make_server
from rlmc.agents.session import AgentSession
from tests.provider import Provider

ODD = {"Odd?": lambda text: "yes" if int(text.split()[-1]) % 2 else "no"}
COUNT = 'P.lines().limit(%d).filter_llm("Odd? {text}").count().collect()'
SERVER = ["-c", "import sys, rlmc.cli.main as m; sys.exit(m.main())", "mcp"]
OPEN = ("open", {"path": "items.txt"})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/items.txt").write_text("".join(f"item {n}\n" for n in range(1000)))
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/private.txt").write_text("marker")
    return tmp_path / "data"


@pytest.fixture
def provider():
    with Provider(ODD) as started:
        yield started


@pytest.fixture
def connect(folder, provider):
    @asynccontextmanager
    async def connected(**options):
        given = {"model": provider.model(), **options}
        with closing(AgentSession(Folders([str(folder)]), given)) as session:
            async with Client(make_server(session)) as client:
                client.agent = session
                yield client

    return connected


async def call(client, step):
    """A step is code, or a tool with its arguments. An error's text starts with `!`."""
    name, arguments = ("python", {"code": step}) if isinstance(step, str) else step
    result = await client.call_tool(name, arguments)
    return "!" * result.is_error + "".join(part.text for part in result.content)


@pytest.fixture
def talk(connect):
    """A step that is a function runs between two calls, and gives no reply."""

    def run(*steps, **options):
        async def main():
            said = []
            async with connect(**options) as client:
                for step in steps:
                    step(client) if callable(step) else said.append(await call(client, step))
            return said

        return asyncio.run(main())

    return run


def save(path, value=""):
    return "save", {"path": path, "value": value}


def test_the_guide_comes_once_and_variables_last(talk):
    early, first, _, second, shown, guide = talk(
        "1", OPEN, f"n = {COUNT % 100}", OPEN, "n, len(P)", ("guide", {})
    )
    assert early.startswith("!Call `open` first")
    assert first.startswith(guide) and ".map_llm(" in guide and "1,000 lines" in first
    assert first.count('"item ') == 10 and ".map_llm(" not in second
    assert "P.lines().limit(100).filter_llm('Odd? {text}')  # free" in second
    assert shown.startswith("Output:\n(50, 8890)")


def test_one_budget_covers_the_whole_life(talk, provider):
    loop = "done = []\nfor n in range(5000):\n    done.append(rlm(f'Odd? {n}'))"
    _, paid, refused, stopped, again, free = talk(
        OPEN, COUNT % 100, COUNT % 1000, loop, "rlm('Odd? 9999')", "done[:2]",
        budget=rlmc.Budget(calls=4),
    )  # fmt: skip
    assert "Spent: 2 requests" in paid and "Left: 2 requests" in paid
    assert refused.startswith("!") and "nothing was spent" in refused
    assert stopped.startswith("!") and "restart the server" in stopped and again.startswith("!")
    assert free.startswith("Output:\n['no', 'yes']") and len(provider.calls) == 4


def test_the_default_cap_is_not_renewed(talk, provider):
    turns = [
        f'P.lines().limit(100).filter_llm("Odd? {n}: {{text}}").count().collect()' for n in range(6)
    ]
    said = talk(OPEN, *turns, model=provider.model(price=(250, 100)))
    billed = provider.billed
    assert 0.4 < (billed.input_tokens * 250 + billed.output_tokens * 100) / 1e6 <= 1
    assert not said[1].startswith("!") and said[-1].startswith("!")


def test_code_cannot_choose_a_model_or_hide_a_stop(talk, provider):
    caught = "try:\n    rlm('Odd? 1')\nexcept SystemExit:\n    Final = 'yes'"
    other = "P.lines().filter_llm('{text}').using(model='openai/dear').collect()"
    said = talk(OPEN, other, caught, save("a.txt"), budget=rlmc.Budget(calls=0))
    assert all(text.startswith("!") for text in said[1:]) and not provider.calls


@pytest.mark.parametrize(
    "path",
    [
        "../outside/private.txt",
        "{outside}/private.txt",
        "{outside}",
        "link.txt",
        "door",
        "door/private.txt",
        "door/*",
        "../*/private.txt",
        "*/../../outside/*",
        "*/priv*",
        "**/priv*",
        "l*.txt",
    ],
)
def test_nothing_outside_is_opened(talk, folder, path):
    outside = folder.parent / "outside"
    (folder / "link.txt").symlink_to(outside / "private.txt")
    (folder / "door").symlink_to(outside)
    [said] = talk(("open", {"path": path.format(outside=outside)}))
    assert said.startswith("!") and "marker" not in said


@pytest.mark.parametrize("path", [".", "**", "*", "**/*.txt"])
def test_a_folder_or_a_glob_leaves_out_links_that_lead_out(talk, folder, path):
    (folder / "link.txt").symlink_to(folder.parent / "outside/private.txt")
    (folder / "door").symlink_to(folder.parent / "outside")
    (folder / "same.txt").symlink_to(folder / "items.txt")
    opened, files = talk(("open", {"path": path}), "[d['file'] for d in P.documents()]")
    assert files.startswith("Output:\n['items.txt', 'same.txt']")
    assert "marker" not in opened and "private" not in opened


def test_a_file_that_changes_is_read_again_unless_it_now_leads_out(talk, folder):
    def relink(_):
        (folder / "items.txt").unlink()
        (folder / "items.txt").symlink_to(folder.parent / "outside/private.txt")

    code = f"len(P), {COUNT % 10}"
    edit = lambda _: (folder / "items.txt").write_text("1\n3")  # noqa: E731
    _, before, after, linked = talk(OPEN, code, edit, code, relink, "print(P.lines().collect())")
    assert "(8890, 5)" in before and "(3, 2)" in after
    assert linked.startswith("!") and "marker" not in linked


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"path": "item.txt"}, "Did you mean"),
        ({"path": ""}, "not a path"),
        ({"path": "a\0b"}, "not a path"),
        ({"path": "x" * 300}, "There is no file"),
        ({"path": "-"}, "There is no file"),
        ({"path": "chroma://127.0.0.1:1/a"}, "not a path"),
        ({"path": "*.csv"}, "No file matches"),
        ({"path": "items.txt", "options": {"sql": "select 1"}}, "no option 'sql'"),
        ({"path": "items.txt", "options": {"encoding": "klingon"}}, "no encoding"),
        ({"path": "items.txt", "options": {"delimiter": 3}}, "is text"),
        ({}, "path"),
    ],
)
def test_a_bad_path_says_why_and_changes_nothing(talk, arguments, cause):
    _, said, after = talk(OPEN, ("open", arguments), "len(P)")
    assert said.startswith("!") and cause in said and "8890" in after


def test_a_sqlite_table_and_a_store_open_but_duckdb_does_not(talk, folder):
    import duckdb

    with closing(sqlite3.connect(folder / "a.db")) as db:
        db.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (7); CREATE TABLE u (m);")
    with duckdb.connect(folder / "b.db") as db:
        db.execute(f"CREATE VIEW t AS FROM read_text('{folder.parent}/outside/private.txt')")
    with rlmc.Store(folder / "store", embeddings=False) as store:
        store.add(["a whale"])
    said = talk(
        ("open", {"path": "a.db", "options": {"table": "t"}}),
        "P.rows().collect()",
        ("open", {"path": "b.db", "options": {"table": "t"}}),
        ("open", {"path": "store"}),
        "Final = Quote('whale')",
    )
    assert "[{'n': 7}]" in said[1] and said[2].startswith("!") and "marker" not in said[2]
    assert "1 quote in Final checked" in said[4]


def test_named_inputs_add_up_and_a_replaced_one_is_not_read_by_mistake(talk, folder):
    (folder / "a.csv").write_text("k,x\n1,a\n2,b\n")
    (folder / "b.csv").write_text("k,y\n2,c\n")
    said = talk(
        OPEN,
        "old = P.lines()",
        ("open", {"path": "a.csv", "name": "a"}),
        "left = P['a'].rows()",
        ("open", {"path": "b.csv", "name": "b"}),
        "left.join(P['b'].rows(), on='k').collect()",
        "old.collect()",
    )
    assert "[{'k': 2, 'x': 'b', 'y': 'c'}]" in said[5] and "no longer open" in said[6]


def test_results_and_programs_are_saved_as_new_files(talk, folder, provider):
    query = 'rows = P.lines().limit(4).map_llm("Odd? {text}", odd=bool).select("text", "odd")'
    said = talk(
        OPEN, "print(P[:9])", query, save("rows.csv", "rows"), save("rows.rlm"),
        "Final = 'Done.'", save("note.md"), save("n.json", "{'n': len(P)}"),
    )  # fmt: skip
    assert not any(text.startswith("!") for text in said) and "4 rows" in said[3]
    assert list(csv.reader((folder / "rows.csv").read_text().splitlines()))[2] == ["item 1", "True"]
    assert (folder / "note.md").read_text() == "Done.\n"
    assert json.loads((folder / "n.json").read_text()) == {"n": 8890}
    assert "print" not in (folder / "rows.rlm").read_text() and query in said[4]
    again = rlmc.rerun(folder / "rows.rlm", "7", model=provider.model())
    assert again.value == [{"text": "7", "odd": True}]


def test_a_saved_program_comes_with_its_warnings(talk):
    said = talk(
        OPEN, "n = len(P)", OPEN, save("a.rlm", "n"),
        "print(P.grep('item 41$').collect())", save("b.rlm", "P.lines().where('line == 42')"),
    )  # fmt: skip
    assert "earlier input" in said[3] and "wrong on other data" in said[5]


def test_a_failed_attempt_does_not_save_the_answer_before_it(talk):
    *_, said = talk(OPEN, "Final = 1", "Final = 1 / 0", save("a.json"))
    assert said.startswith("!There is nothing to save")


@pytest.mark.parametrize(
    "path",
    [
        "items.txt",
        "../outside/a.csv",
        "door/a.csv",
        "dead.csv",
        ".mcp.json",
        "no/a.csv",
        "a.py",
        ".",
    ],
)
def test_a_bad_place_to_save_is_refused_before_spending(talk, folder, provider, path):
    (folder / "door").symlink_to(folder.parent / "outside")
    (folder / "dead.csv").symlink_to(folder.parent / "outside/new.csv")
    before = {each: each.stat().st_size for each in folder.parent.glob("[do]*/*") if each.exists()}
    _, said = talk(OPEN, save(path, COUNT % 10))
    assert said.startswith("!") and not provider.calls
    assert before == {e: e.stat().st_size for e in folder.parent.glob("[do]*/*") if e.exists()}


def test_the_server_outlives_its_sandbox(talk):
    def kill(client):
        os.kill(client.agent._workspace._sandbox._session.worker_pid, signal.SIGKILL)

    said = talk(OPEN, "x = 1", kill, "while True: x += 1", kill, "x, P[:4]", turn_seconds=0.2)
    assert said[2].startswith("!") and "TimeoutError" in said[2] and "(1, 'item')" in said[3]


def test_long_work_reports_progress_and_cancelling_stops_the_spending(
    connect, provider, monkeypatch
):
    monkeypatch.setattr("rlmc.agents.server._PROGRESS_SECONDS", 0.02)
    release = threading.Event()
    provider.before = lambda request: request.number >= 2 and release.wait(30)

    async def main():
        reports, reached = [], asyncio.Event()

        async def progress(figure, total, message):
            reports.append(figure)
            if message.startswith("100 of about 1,000 rows, 2 requests"):
                reached.set()

        async with connect(concurrency=1) as client:
            await call(client, OPEN)
            code = {"code": f"x = {COUNT % 1000}"}
            work = asyncio.create_task(client.call_tool("python", code, progress_callback=progress))
            await asyncio.wait_for(reached.wait(), 30)
            gateway = client.agent._running.session.gateway
            work.cancel()
            while not gateway.halted:
                await asyncio.sleep(0.01)
            release.set()
            return reports, await call(client, "'x' in globals(), len(P)")

    reports, after = asyncio.run(asyncio.wait_for(main(), 60))
    assert reports == sorted(set(reports)) and "(False, 8890)" in after and len(provider.calls) <= 3


def test_calls_that_arrive_together_take_turns(connect):
    async def main():
        async with connect() as client:
            await call(client, OPEN)
            return await asyncio.gather(*(call(client, COUNT % n) for n in (10, 20, 30)))

    assert [text.split()[1] for text in asyncio.run(main())] == ["5", "10", "15"]


def test_the_command_speaks_only_the_protocol_and_its_work_is_recorded(folder, provider, command):
    (folder / "blob.bin").write_bytes(bytes(range(256)))  # which logs a warning
    words = [*SERVER, str(folder)]
    server = StdioServerParameters(
        command=sys.executable, args=[*words, *provider.flags()], env=dict(os.environ)
    )
    garbled = []

    async def handle(message):
        garbled.extend([message] if isinstance(message, Exception) else [])

    async def main():
        async with Client(server, message_handler=handle) as client:
            tools = [tool.name for tool in (await client.list_tools()).tools]
            steps = ("open", {"path": "."}), "print('hello')", COUNT % 10
            return tools, [await call(client, step) for step in steps]

    tools, said = asyncio.run(main())
    assert tools == ["open", "python", "save", "guide"] and not garbled
    assert "blob.bin" in said[0] and said[2].startswith("Output:\n5")
    [run] = json.loads(command("runs", "--json")[1])
    assert run["kind"] == "mcp" and "filter_llm" in run["title"]
    assert command("report", "--out", folder / "r.html")[0] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGTERM")
def test_a_signal_stops_the_spending_and_ends_the_server(folder, provider):
    asked = threading.Event()
    provider.before = lambda _: (asked.set(), time.sleep(0.5))
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    words = [*SERVER, str(folder), *provider.flags(), "--concurrency", "1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *words], **pipes) as server:

        def send(method, params, **id):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **id}
            print(json.dumps(message), file=server.stdin, flush=True)

        send("initialize", hello | {"clientInfo": {"name": "test", "version": "1"}}, id=0)
        server.stdout.readline()
        send("notifications/initialized", {})
        send("tools/call", {"name": "open", "arguments": OPEN[1]}, id=1)
        server.stdout.readline()
        for id in 2, 3:
            send("tools/call", {"name": "python", "arguments": {"code": COUNT % 1000}}, id=id)
        assert asked.wait(60)
        server.terminate()
        assert server.wait(60) == 130 and len(provider.calls) <= 3


def test_a_missing_folder_is_refused(command, tmp_path):
    status, out, err = command("mcp", tmp_path / "none")
    assert (status, out) == (2, "") and "no folder" in err
