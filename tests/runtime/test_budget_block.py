"""`with budget:` covers plain DSPy calls."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Annotated

import dspy
import pydantic
import pytest
from dspy import lm15

import rlmc
from rlmc.runtime.metering import described
from rlmc.testing import fake_model
from tests.provider import Provider, Reject

HELLO = {"": "<answer>hello</answer>"}


def lm_at(provider, **settings):
    settings = {"cache": False, **settings}
    return dspy.LM("openai/sim", api_base=provider.url, model_type="chat", api_key="k", **settings)


def test_an_lm_made_outside_the_block_is_counted_inside_it_only():
    with Provider(HELLO) as provider:
        lm = lm_at(provider)
        with rlmc.Budget(tokens=100_000) as budget, dspy.context(lm=lm):
            assert dspy.Predict("question -> answer")(question="Hi?").answer == "hello"
            assert "hello" in asyncio.run(lm.acall("Hi?"))[0]
        assert (budget.spent.calls, budget.spent.tokens) == (2, provider.billed.tokens)
        lm("Hi?")
    assert (budget.spent.calls, len(provider.calls)) == (2, 3)
    assert provider.calls[1].limit < 100_000 < provider.calls[2].limit
    assert len(lm.history) == 3


def test_threads_cannot_pass_the_cap_and_it_is_said_once(caplog):
    def attempt(number):
        try:
            return lm(f"Hi {number}?")
        except rlmc.Error as error:
            assert "budget ran out" in str(error)

    with Provider(HELLO) as provider, rlmc.Budget(calls=5):
        lm = lm_at(provider)
        with ThreadPoolExecutor(8) as pool:
            assert sum(map(bool, pool.map(attempt, range(20)))) == 5
        pairs = [(attempt, {"number": n}) for n in range(4)]
        dspy.Parallel(disable_progress_bar=True)(pairs)
    assert len(provider.calls) == 5
    assert caplog.text.count("budget ran out") == 1


def test_a_long_reply_cannot_pass_a_cap_on_tokens():
    with (
        Provider({"": "word " * 5000}) as provider,
        rlmc.Budget(tokens=1000),
        pytest.raises(rlmc.Error, match="max-tokens"),
    ):
        lm_at(provider)("Go on.")
    assert 0 < provider.billed.tokens <= 1000


def test_each_retry_and_each_candidate_is_a_call():
    def fail_first(call):
        if call.number == 0:
            raise Reject(429, headers={"Retry-After": "0"})

    with Provider(HELLO, before=fail_first) as provider, rlmc.Budget(calls=10) as budget:
        assert len(lm_at(provider)("Hi?", n=2)) == 2
    assert budget.spent.calls == len(provider.calls) == 3


def test_a_providers_error_reaches_the_caller_as_dspy_raises_it():
    def refuse(call):
        raise Reject(401, "invalid_api_key")

    with (
        Provider(HELLO, before=refuse) as provider,
        rlmc.Budget(tokens=10_000) as budget,
        pytest.raises(dspy.LMAuthError),
    ):
        lm_at(provider)("Hi?")
    assert (budget.spent.calls, budget.spent.tokens) == (1, 0)


def test_a_limit_that_rlmc_chose_gives_way_to_a_small_context():
    with Provider(HELLO, context=4000) as provider, rlmc.Budget(tokens=100_000):
        assert "hello" in lm_at(provider)("Hi?")[0]


def test_dollars_need_a_price():
    with (
        Provider(HELLO) as provider,
        rlmc.Budget(usd=1),
        pytest.raises(rlmc.Refused, match="No price"),
    ):
        lm_at(provider)("Hi?")
    assert not provider.calls


def test_a_cap_on_seconds_ends_a_call_that_hangs():
    with (
        Provider(HELLO, before=lambda call: time.sleep(3)) as provider,
        rlmc.Budget(seconds=0.2),
        pytest.raises(rlmc.Error, match="max-seconds"),
    ):
        lm_at(provider)("Hi?")


def test_tools_and_settings_are_sent_as_they_were():
    tool = lm15.FunctionTool("look_up", "Look a word up.", {"type": "object", "properties": {}})
    config = lm15.Config(max_tokens=77, temperature=0.3)
    request = lm15.Request("openai/sim", (lm15.Message.user("Hi?"),), tools=(tool,), config=config)
    with Provider(HELLO) as provider:
        lm_at(provider)(request)
        with rlmc.Budget(tokens=10_000):
            lm_at(provider)(request)
    assert provider.calls[0].body == provider.calls[1].body


def test_a_failure_is_said_without_the_key_since_an_optimizer_may_swallow_it(caplog):
    def fail(call):
        raise Reject(500, message="Overloaded, dear secret-of-mine.")

    with Provider(HELLO, before=fail) as provider, rlmc.Budget(), pytest.raises(dspy.LMError):
        lm_at(provider, num_retries=0).copy(api_key="secret-of-mine")("Hi?")
    assert "Overloaded" in caplog.text and "secret-of-mine" not in caplog.text


def test_a_streamed_call_is_counted():
    async def read():
        stream = dspy.streamify(dspy.Predict("question -> answer"))
        return [piece async for piece in stream(question="Hi?")][-1]

    with Provider(HELLO) as provider, rlmc.Budget(calls=1), dspy.context(lm=lm_at(provider)):
        assert asyncio.run(read()).answer == "hello"
        with pytest.raises(rlmc.Error, match="max-calls"):
            lm_at(provider)("Hi?")


def test_a_picture_reserves_more_than_its_address():
    with Provider(HELLO) as provider, rlmc.Budget(tokens=5000):
        picture = lm15.ImagePart(media_type="image/png", url=f"{provider.url}/cat.png")
        request = lm15.Request("openai/sim", (lm15.Message.user([picture]),))
        with pytest.raises(rlmc.Error, match="max-tokens"):
            lm_at(provider)(request)
    assert not provider.calls


def test_a_custom_engine_is_counted():
    lm = dspy.utils.DummyLM([{"answer": "blue"}])
    with rlmc.Budget(calls=1) as budget, dspy.context(lm=lm):
        assert dspy.Predict("question -> answer")(question="Sky?").answer == "blue"
    assert budget.spent.calls == 1


def test_a_run_and_a_plain_call_share_the_pot():
    with Provider({"": "hello", "Is it long?": True}) as provider, rlmc.Budget(calls=1):
        lm_at(provider)("Hi?")
        program = rlmc.program(lambda P: P.lines().filter_llm("Is it long? {text}"))
        assert rlmc.run(program, "a", model=provider.model()).stopped == "calls"


def count_long(P):
    return P.lines().filter_llm("Is it long? {text}").count()


def ask_once(text="a", **options):
    model = fake_model({"long": True})
    return rlmc.run(count_long, text, **{"model": model, "cache": False, **options})


def in_pool(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def test_a_block_in_one_task_leaves_another_task_and_its_threads_alone():
    mine = rlmc.Budget(calls=100)

    async def hold(entered, done):
        with mine:
            # The loop's pool starts its thread here, and the other task will use that thread.
            await asyncio.get_running_loop().run_in_executor(None, ask_once)
            entered.set()
            await done.wait()

    async def main():
        entered, done = asyncio.Event(), asyncio.Event()
        holder = asyncio.create_task(hold(entered, done))
        await entered.wait()
        await asyncio.to_thread(ask_once)
        await asyncio.get_running_loop().run_in_executor(None, ask_once)
        in_pool(ask_once)
        in_thread(ask_once)
        ask_once()
        done.set()
        await holder

    asyncio.run(main())
    assert mine.spent.calls == 1


async def in_task(work):
    work()


@pytest.mark.parametrize("where", [lambda f: f(), in_thread, lambda f: asyncio.run(in_task(f))])
def test_a_block_covers_the_threads_that_it_starts_wherever_it_is(where):
    budget = rlmc.Budget(calls=100)

    def block():
        with budget:
            in_thread(ask_once)
            in_pool(ask_once)
            in_thread(lambda: in_pool(ask_once))
            earlier.submit(ask_once).result()
        earlier.submit(ask_once).result()

    with ThreadPoolExecutor(1) as earlier:
        earlier.submit(int).result()
        where(block)
    assert budget.spent.calls == 4


def test_a_thread_that_outlives_its_block_is_no_longer_covered():
    ended = threading.Event()
    thread = threading.Thread(target=lambda: ended.wait() and ask_once())
    with rlmc.Budget(calls=100) as budget:
        thread.start()
    ended.set()
    thread.join()
    assert budget.spent.calls == 0


@pytest.mark.parametrize("how", ["run", "dspy", "pool"])
def test_what_a_row_function_spends_comes_from_the_runs_budget(how):
    with Provider({"Is it long?": True, "": "hello"}) as provider:
        calls = {
            "run": lambda row: ask_once(row["text"], model=provider.model()).value,
            "dspy": lambda row: lm_at(provider)(row["text"]),
            "pool": lambda row: in_pool(lambda: lm_at(provider)(row["text"])),
        }
        budget = rlmc.Budget(calls=2)
        result = rlmc.run(
            lambda P: P.lines().where(calls[how]).count(), list("abcde"), budget=budget
        )
    assert (len(provider.calls), budget.spent.calls, result.usage.calls) == (2, 2, 2)
    assert (result.partial, len(result.failures), result.stopped) == (2, 3, "calls")


def on_the_loop(where, call):
    """Programs whose function is called on the event loop, once for each row."""

    def checked(value):
        call(value)
        return value

    said = Annotated[str, pydantic.AfterValidator(checked)]
    return {
        "sort": lambda P: P.lines().sort(lambda row: checked(row["text"])),
        "join": lambda P: P.lines().limit(1).join(P.lines(), on=lambda row: checked("a")),
        "validator": lambda P: P.lines().map_llm("Repeat {text}", said=said),
    }[where]


ECHO = {"Repeat": lambda text: text}
TEXTS = [f"row {n}" for n in range(8)]


@pytest.mark.parametrize("where", ["sort", "join", "validator"])
def test_a_dspy_call_on_the_loop_is_counted(where):
    with Provider(HELLO) as provider:
        program = on_the_loop(where, lm_at(provider))
        result = rlmc.run(program, TEXTS, model=fake_model(ECHO), cache=False)
    assert (len(result.value), len(provider.calls)) == (8, 8)
    assert result.usage.calls == 8 + (where == "validator")


@pytest.mark.parametrize("own", [None, 0.9])
@pytest.mark.parametrize("where", ["sort", "join", "validator"])
def test_a_dspy_call_on_the_loop_cannot_pass_the_default_cap_or_the_users(where, own):
    with Provider({"": "word " * 200}) as provider:
        lm = described(lm_at(provider, max_tokens=250), rlmc.Model("openai/sim", price=(0, 1000)))
        free = replace(fake_model(ECHO), price=(0, 0))
        options = {"model": free, "budget": rlmc.Budget(usd=own), "cache": False}
        result = rlmc.run(on_the_loop(where, lm), TEXTS, **options)
    assert result.stopped == "usd" and len(result.partial) == 4
    assert 0.7 < provider.billed.output_tokens / 1000 <= result.usage.usd + 1e-9 <= (own or 1)


def test_a_validator_does_not_wait_for_requests_that_cannot_end_before_it():
    with Provider(HELLO) as provider:
        program, budget = on_the_loop("validator", lm_at(provider)), rlmc.Budget(calls=8)
        result = rlmc.run(program, TEXTS, model=fake_model(ECHO), pack=1, budget=budget)
    assert (result.stopped, budget.spent.calls) == ("calls", 8)
    assert len(result.partial) == len(provider.calls) <= 4


def test_validating_cached_answers_cannot_pass_the_cap():
    with Provider(HELLO) as provider:
        program, model = on_the_loop("validator", lm_at(provider)), fake_model(ECHO)
        assert rlmc.run(program, TEXTS, model=model).complete
        result = rlmc.run(program, TEXTS, model=model, budget=rlmc.Budget(calls=3))
    assert (result.stopped, result.usage.calls, len(provider.calls)) == ("calls", 3, 8 + 3)


def test_a_row_functions_own_cap_does_not_stop_the_run():
    def inner(row):
        return ask_once(row["text"], budget=rlmc.Budget(calls=0)).value

    result = rlmc.run(lambda P: P.lines().where(inner), ["a"], budget=rlmc.Budget(calls=5))
    assert (len(result.failures), result.stopped) == (1, None)


@pytest.mark.parametrize("own", [None, 100])
def test_runs_in_a_row_function_share_the_default_cap(own):
    with Provider({"Is it long?": True}) as provider:
        dear = rlmc.Model("openai/sim", api_base=provider.url, price=(1000, 0))

        def inner(row):
            return ask_once(row["text"], model=dear, budget=rlmc.Budget(calls=own)).value

        result = rlmc.run(lambda P: P.lines().where(inner).count(), [f"r{n}" for n in range(60)])
    assert not result.complete and 0.1 < result.usage.usd <= 1


def test_a_cap_on_seconds_alone_is_said_to_lift_the_default():
    def notes(**caps):
        return " ".join(ask_once(model=provider.model(), budget=rlmc.Budget(**caps)).notes)

    with Provider({"Is it long?": True}) as provider:
        assert "lifts the default cap of $1" in notes(seconds=60)
        assert "lifts" not in notes(seconds=60, calls=5) + notes()
