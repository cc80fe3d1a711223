import asyncio
import pickle
import socket
import threading
from typing import Literal

import dspy
import pytest

import rlmc
from rlmc.cli.main import main
from rlmc.models.checkpoint import converted
from rlmc.runtime import throttle
from rlmc.runtime.cluster import connection, files
from rlmc.runtime.cluster import worker as on_worker
from rlmc.testing import fake_model
from tests.pictures import Seeing, picture
from tests.provider import PRICE, Provider, Reject
from tests.runtime.cluster.local_cluster import LocalCluster, free_port
from tests.sources.office import pdf

# One process runs them all, so the cluster starts once and the embedded model is fetched once.
pytestmark = pytest.mark.xdist_group("embedded")

KEY = "key-of-the-workers"
RULES = {"Odd or even": lambda text: "odd" if int(text.split()[-1]) % 2 else "even"}
SEATS = [f"seat {n}" for n in range(600)]
EXPECTED = [{"text": text, "kind": RULES["Odd or even"](text)} for text in SEATS]


def parity(P):
    labelled = P.lines().map_llm("Odd or even? {text}", kind=Literal["odd", "even"])
    return labelled.select("text", "kind")


def keys(provider):
    return {
        value.removeprefix("Bearer ")
        for call in provider.calls
        for name, value in call.headers.items()
        if name.lower() == "authorization"
    }


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster() as cluster:
        cluster.add(2, OPENAI_API_KEY=KEY)
        yield cluster


@pytest.fixture
def submitted(monkeypatch):
    """The pickled work of every task."""
    works, submit = [], connection.ClusterConnection._submit

    def spy(self, worker, work):
        works.append(work)
        return submit(self, worker, work)

    monkeypatch.setattr(connection.ClusterConnection, "_submit", spy)
    return works


def test_the_result_and_the_bill_equal_one_machines(cluster):
    with Provider(RULES) as provider:
        here = rlmc.run(parity, SEATS, model=provider.model(), cache=False)
        provider.calls.clear()
        there = rlmc.run(parity, SEATS, model=provider.model(), cluster=cluster.client)
        again = rlmc.run(parity, SEATS, model=provider.model())
    assert there.value == here.value == again.value == EXPECTED
    assert (there.usage.calls, there.usage.tokens) == (here.usage.calls, provider.billed.tokens)
    assert keys(provider) == {KEY}
    assert again.usage.calls == 0
    assert cluster.client.status == "running"
    assert set(cluster.client.run(lambda: len(on_worker._states)).values()) == {0}


def test_themes_are_found_and_reused_as_labels(cluster):
    def program(P):
        found = P.lines().limit(20).cluster_llm("Odd or even? {text}")
        kinds = rlmc.Labels(found.select("theme", "theme_meaning").distinct())
        rows = P.lines().derive(n=found.count())
        return rows.map_llm("Odd or even? {text} {n}", kind=kinds).select("text", "kind")

    with Provider(RULES) as provider:
        result = rlmc.run(program, SEATS, model=provider.model(), cluster=cluster.client)
    assert result.value == EXPECTED and keys(provider) == {KEY}


def test_workers_answer_every_kind_of_join(cluster):
    def program(P):
        a, b = (P[name].lines().select("text") for name in "ab")
        ask = "Within? {left.text} {right.text}"
        return {"anti": a.join_llm(b, ask, how="anti"), "best": a.join_llm(b, ask, best=True)}

    data = {"a": ["owl", "cat"], "b": ["barn owl", "owls"]}
    with Provider({"Within?": lambda a, b: (a in b) / len(b)}) as provider:
        found = rlmc.run(program, data, model=provider.model(), cluster=cluster.client).value
    assert found == {
        "anti": [{"text": "cat"}],
        "best": [{"left.text": "owl", "right.text": "owls"}],
    }
    assert keys(provider) == {KEY}


def test_one_thread_holds_many_requests_in_flight(cluster):
    everyone = threading.Barrier(12, timeout=60)
    with Provider(RULES, before=lambda _: everyone.wait()) as provider:
        running = rlmc.arun(parity, SEATS, model=provider.model(), cluster=cluster.address)
        assert asyncio.run(running).usage.calls == 12


def test_the_drivers_keys_are_never_sent(cluster, submitted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush-environment")
    with Provider(RULES) as provider:
        lm = dspy.LM(
            "openai/sim", "chat", api_base=provider.url, api_key="hush-argument", temperature=0.5
        )
        result = rlmc.run(parity, SEATS, model=rlmc.Model(lm, price=PRICE), cluster=cluster.address)
    assert result.value == EXPECTED
    assert keys(provider) == {KEY}
    assert {call.body["temperature"] for call in provider.calls} == {0.5}
    assert any(b"seat 7" in work for work in submitted)
    assert not any(b"hush" in work for work in submitted)
    assert "Each worker uses its own key" in result.notes[0]


def test_a_model_that_cannot_travel_is_asked_from_the_driver(cluster, submitted):
    with Provider(RULES) as provider:
        lm = dspy.LM("openai/sim", "chat", api_base=provider.url, launch_kwargs={"token": "hush"})
        own_key = provider.model(api_key="hush")
        for model in fake_model(RULES), rlmc.Model(lm, price=PRICE), own_key:
            result = rlmc.run(parity, SEATS, model=model, cluster=cluster.address, cache=False)
            assert result.value == EXPECTED
            assert "asked from this machine" in result.notes[0]
    assert not submitted


def test_a_providers_faults_keep_their_meaning(cluster):
    def before(call):
        if "seat 13" in call.rows:
            raise Reject(400, "content_policy_violation", f"No, says the content policy of {KEY}.")

    with Provider(RULES, before) as provider:
        result = rlmc.run(parity, SEATS[:20], model=provider.model(), cluster=cluster.address)
    [failure] = result.failures
    assert failure.row["text"] == "seat 13"
    assert "content policy" in failure.error and KEY not in failure.error
    assert result.usage.calls == len(provider.calls)


@pytest.mark.parametrize("cap", [100, 14])
def test_a_worker_killed_in_mid_run_spends_nothing_twice(cluster, cap):
    [victim], budget = cluster.add(1, OPENAI_API_KEY="victim"), rlmc.Budget(calls=cap)
    arrived = threading.Barrier(12, action=victim.kill, timeout=60)

    def before(call):
        if call.number < 12:
            arrived.wait()

    try:
        with Provider(RULES, before) as provider:
            options = {"model": provider.model(), "cluster": cluster.address}
            result = rlmc.run(parity, SEATS, budget=budget, **options)
    finally:
        cluster.kill(victim)
    lost = sum("victim" in str(call.headers) for call in provider.calls)
    assert lost > 2
    assert len(provider.calls) == budget.spent.calls == min(cap, 12 + lost)
    assert provider.billed.usd <= budget.spent.usd
    assert "was lost" in " ".join(result.notes)
    if cap == 100:
        assert result.value == EXPECTED
    else:
        assert result.stopped == "calls"
        assert result.partial == [row for row in EXPECTED if row in result.partial] != []


def test_a_task_that_dask_runs_again_does_nothing(cluster, tmp_path):
    [(address, name), _] = cluster.client.run(on_worker.open_state).items()
    work = pickle.dumps((getattr, ("threads",)))

    def run_once(worker):
        task = cluster.client.submit(
            on_worker.run_once, name, 7, work, workers=[worker], pure=False
        )
        return pickle.loads(task.result())[:2]

    assert run_once(address) == (1, None)
    for worker in cluster.client.nthreads():
        assert isinstance(run_once(worker)[1], on_worker.TaskLost)
    cluster.client.run(lambda: on_worker.close_states(list(on_worker._states)))


def test_another_version_is_refused(cluster):
    worker = min(cluster.client.nthreads())
    cluster.client.run(setattr, rlmc, "__version__", "0.0.1", workers=[worker])
    try:
        with pytest.raises(rlmc.Refused, match=rf"{worker} has rlmc 0\.0\.1, and this machine"):
            rlmc.run(lambda P: P.lines(), SEATS, cluster=cluster.address)
    finally:
        cluster.client.run(setattr, rlmc, "__version__", rlmc.__version__)


def test_a_worker_that_cannot_load_the_model_is_refused(cluster, tmp_path):
    for name in "config.json", "spiece.model", "model.safetensors":
        (tmp_path / name).write_text("{}")
    with pytest.raises(rlmc.Refused, match=r"On the worker tcp://127.* not a FLAN-T5 model"):
        rlmc.run(parity, SEATS, model=f"local/{tmp_path}", cluster=cluster.address)


def test_an_unreachable_scheduler_is_refused(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    (program := tmp_path / "p.py").write_text(
        "import rlmc\n@rlmc.program\ndef main(P):\n    return P.lines().count()\n"
    )
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert main(["run", str(program), str(program), "--cluster", address]) == 2
    assert f"scheduler at {address} cannot be reached" in capsys.readouterr().err


@pytest.mark.parametrize("wrong", ["", " ", True, 8786])
def test_what_is_no_cluster_is_refused(wrong):
    with pytest.raises(rlmc.Refused, match="A cluster is the address"):
        rlmc.run(parity, SEATS, cluster=wrong)


def test_a_cluster_that_is_empty_then_changes_its_workers_and_dies(monkeypatch, caplog):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    with LocalCluster() as own:
        with pytest.raises(rlmc.Refused, match="has no workers"):
            rlmc.run(lambda P: P.lines(), SEATS, cluster=own.address)
        monkeypatch.setattr(connection, "CONNECT_SECONDS", 10)
        same_address = "--worker-port", str(free_port())
        [first] = own.add(1, *same_address)

        def before(call):
            if call.number == 1:
                own.kill(first)
                own.add(1, *same_address)
            if call.number == 3:
                own.add(1, "--preload", "import rlmc; rlmc.__version__ = '0.0.1'")
                own.until(lambda: "has rlmc 0.0.1" in caplog.text)
            if call.number == 4:
                monkeypatch.setitem(throttle._PATIENCE, "unreachable", 0.3)
                own.client.close()
                own.scheduler.kill()
                own.scheduler.wait()

        with Provider(RULES, before) as provider:
            model = provider.model(timeout=300)
            result = rlmc.run(parity, SEATS, model=model, cluster=own.address, concurrency=1)
    assert (result.stopped, result.partial) == ("provider", EXPECTED[:150])
    assert "No worker is left" in result.notes[-1]
    assert len(provider.calls) == 5 <= result.usage.calls


def test_the_embedded_model_answers_on_the_workers(cluster, submitted):
    def tone(P):
        return P.lines().map_llm("Is this review good? {text}", tone=Literal["good", "bad"])

    converted("google/flan-t5-base")  # or on a cold cache, each worker would fetch it
    result = rlmc.run(tone, ["I loved it.", "Dreadful and dull."], cluster=cluster.address)
    assert [row["tone"] for row in result.value] == ["good", "bad"]
    assert any(b"Dreadful" in work for work in submitted)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for n in range(9):
        lines = [f"{n * 100 + k},caf\u00e9 {k}" for k in range(n * 5)]
        (folder / f"{n}.csv").write_text("\n".join(["zip,name", *lines]), encoding="utf-8")
    (folder / "9.csv").write_text("zip,name\n08123,Zwickau\n")
    (folder / "more.jsonl").write_text('{"zip": "x", "tags": ["a", "b"]}\n')
    return folder


@pytest.mark.parametrize(
    "view",
    [
        lambda P: P.lines(),
        lambda P: P.documents(),
        lambda P: P.rows(),
        lambda P: P.chunks(tokens=40, overlap=5),
        lambda P: P.grep(r"caf. 1\d"),
    ],
)
def test_files_read_on_workers_give_the_same_rows(cluster, folder, view, monkeypatch):
    here = rlmc.run(view, folder).value
    monkeypatch.setattr(files.FileView, "table", None)  # the driver may not read
    assert rlmc.run(view, folder, cluster=cluster.address).value == here != []


def test_a_workers_notices_and_refusals_reach_the_user(cluster, tmp_path, caplog):
    (file := tmp_path / "a.txt").write_bytes(
        "Caf\u00e9 cr\u00e8me, s'il vous pla\u00eet".encode("cp1252")
    )
    rlmc.run(lambda P: P.lines(), file)
    [notice] = caplog.messages
    assert rlmc.run(lambda P: P.lines(), file, cluster=cluster.address).notes == [notice]
    (file := tmp_path / "a.jsonl").write_text('{"a": 1}\n{"a": \n')
    with pytest.raises(rlmc.Refused, match=r"a\.jsonl"):
        rlmc.run(lambda P: P.rows(), file, cluster=cluster.address)


def test_files_that_workers_do_not_share_are_read_by_the_driver(cluster, folder, monkeypatch):
    here = rlmc.run(lambda P: P.rows(), folder).value
    monkeypatch.setattr(files.File, "stamp", (99, 0))
    result = rlmc.run(lambda P: P.rows(), folder, cluster=cluster.address)
    assert result.value == here
    assert "shared file system" in result.notes[0]


def test_a_worker_killed_in_mid_file_loses_and_repeats_no_row(tmp_path, caplog):
    count = 4 * files.PAGE_BYTES // 1000
    (file := tmp_path / "a.txt").write_text("".join(f"{n:01000}\n" for n in range(count)))
    with LocalCluster() as own:
        [worker], seen = own.add(1), []
        for row in rlmc.stream(lambda P: P.lines(), file, cluster=own.address):
            if not seen:
                own.kill(worker)
            seen.append(int(row["text"]))
    assert seen == list(range(count))
    assert "this machine reads its files" in caplog.text


def test_workers_say_which_file_and_page_a_row_is_from(cluster, save):
    save("d/a.csv", "n,m\n1,2\n")
    pdf("d/b.pdf", "One", "Two")

    def origins(P):
        return {"rows": P.rows().select("file"), "lines": P.lines().select("page")}

    found = rlmc.run(origins, rlmc.load("d"), cluster=cluster.address).value
    assert found["rows"] == [{"file": "d/a.csv"}]
    assert [row["page"] for row in found["lines"]] == [None, None, 1, 2]


def test_quotes_from_text_that_workers_read_have_their_places(cluster, save):
    pdf("a.pdf", "One", "The fee is 5")

    def fees(P):
        return P.documents().extract_llm("Read it. {text}", fee=int).select("fee_quote")

    with Provider({"Read it": {"fee": 5, "fee_quote": "FEE is 5"}}) as provider:
        result = rlmc.run(fees, rlmc.load("a.pdf"), model=provider.model(), cluster=cluster.address)
    quote = result.value[0]["fee_quote"]
    assert (quote.text, quote.file, quote.page) == ("fee is 5", "a.pdf", 2)


def test_workers_are_sent_pictures_and_do_the_ocr(cluster, save, monkeypatch):
    picture("d/a.png", "blue")  # flat, so the worker has no words to find and needs no engine
    with Seeing() as provider:
        result = rlmc.run(
            lambda P: P.images().map_llm("Colour? {image}", colour=Literal["red", "blue"]),
            rlmc.load("d"),
            model=provider.model(),
            cluster=cluster.address,
        )
    assert result.value[0]["colour"] == "blue"
    monkeypatch.setattr(files.ocr, "_recognise", None)  # the driver may not read
    for view in (lambda P: P.pages(), lambda P: P.lines()):
        result = rlmc.run(view, rlmc.load("d", ocr=True), cluster=cluster.address)
        assert result.notes == ["OCR found no text in d/a.png."]


def test_workers_follow_the_cache_option_for_ocr(cluster, save, monkeypatch, tmp_path):
    scan = picture("d/a.png", "lime")
    monkeypatch.setattr(files.ocr, "_recognise", None)  # the driver may not read
    for view, cache in (lambda P: P.pages(), False), (lambda P: P.lines(), "mine"):
        result = rlmc.run(view, rlmc.load(scan, ocr=True), cluster=cluster.address, cache=cache)
        assert result.notes == ["OCR found no text in d/a.png."]
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("1.txt")] == ["mine"]
