"""Models that think before they answer."""

import dspy
import pytest

import rlmc
from tests.models.test_dialects import REPLIES, StandIn, review
from tests.models.test_providers import RULES, TEXTS, assert_exact, names, parity
from tests.provider import Provider


class Thinker(Provider):
    """Its reasoning is hidden and billed. Like xAI's, it may not count against the limit."""

    def __init__(self, needs, within_limit=True):
        super().__init__(RULES)
        self.needs, self.within_limit, self.wasted = needs, within_limit, 0

    def _answer(self, call, *request):
        super()._answer(call, *request)
        call.output_tokens += self.needs(call)
        if self.within_limit and call.output_tokens > call.limit:
            call.reply, call.finish, call.output_tokens = "", "length", call.limit
            self.wasted += 1


def run(server, name, program=parity, **options):
    with server:
        return rlmc.run(program, TEXTS, model=server.model(name), pack=4, **options)


def test_one_request_shows_what_the_rest_need():
    assert_exact(result := run(server := Thinker(lambda _: 9000), "gpt-5"))
    assert (server.wasted, result.usage.calls) == (0, 30)
    assert result.usage.reasoning_tokens == pytest.approx(30 * 9000, rel=0.01)


def test_each_operator_has_its_own_pilot():
    server = Thinker(lambda call: 15_000 if "Name it." in call.prompt else 100)
    result = run(
        server, "gpt-5", lambda P: {"a": parity(P), "b": names(P)}, budget=rlmc.Budget(usd=9)
    )
    assert result.complete and not server.wasted


def test_near_a_cap_nothing_is_sent_with_too_little_room():
    result = run(server := Thinker(lambda _: 9000), "gpt-5", budget=rlmc.Budget(usd=0.2))
    assert (result.stopped, server.wasted) == ("usd", 0) and 0.17 < server.billed.usd <= 0.2


def test_a_model_that_was_not_known_to_reason_wastes_only_small_limits():
    assert_exact(run(server := Thinker(lambda _: 9000), "unheard-of"))
    assert server.billed.output_tokens < 1.05 * 30 * 9000


def test_reasoning_that_no_limit_bounds_is_announced_and_reserved():
    server = Thinker(lambda _: 20_000, within_limit=False)
    result = run(server, "grok-9", budget=rlmc.Budget(usd=0.5))
    assert "cannot be guaranteed" in result.notes[0]
    assert result.stopped == "usd" and 0.3 < server.billed.usd <= 0.5


def test_effort_is_sent_and_keeps_answers_apart(command, save):
    save("p.py", "def main(P):\n    return P.lines().map_llm('Name it. {text}', it=str)")
    with Provider(RULES) as server:
        for effort in ("low", "high", "low"):
            words = "run", "p.py:main", save("in.txt", "a"), *server.flags(), "--effort", effort
            status, _, said = command(*words)
            assert status == 0, said
    assert [call.body["reasoning_effort"] for call in server.calls] == ["low", "high"]
    with pytest.raises(rlmc.Refused, match="effort is one of none, minimal"):
        rlmc.Model("openai/m", effort="lots")


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "claude-sonnet-5"])
def test_an_effort_on_claude_fits_a_small_cap(name):
    with StandIn(REPLIES["anthropic"]) as server:
        lm = dspy.LM(f"anthropic/{name}", api_base=server.url, api_key="a-test-key")
        model, budget = rlmc.Model(lm, effort="low", price=(3, 15)), rlmc.Budget(usd=0.05)
        assert rlmc.run(review, "Good.", model=model, budget=budget).complete
    [(_, body)] = server.calls
    assert body["thinking"]["type"] != "disabled" and body["max_tokens"] * 15e-6 < 0.05


def test_explain_counts_reasoning():
    def explained(effort):
        model = rlmc.Model("gpt-5", api_base="http://127.0.0.1:9", effort=effort)
        return rlmc.explain(parity, TEXTS, model=model)

    low, high = explained("low"), explained("high")
    assert 0 < low.estimate.reasoning_tokens < high.estimate.reasoning_tokens
    assert low.estimate.usd < high.estimate.usd <= high.worst.usd
    assert "of reasoning" in str(low) and "guesses 500 tokens" in str(low)


def test_explain_says_when_no_limit_bounds_the_bill():
    model = dspy.LM("xai/grok-4.3", api_base="http://127.0.0.1:9")
    assert "cannot be guaranteed" in str(rlmc.explain(parity, TEXTS, model=model))
