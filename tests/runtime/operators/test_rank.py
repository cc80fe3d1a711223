"""rank_llm."""

from itertools import permutations

import rlmc
from tests.provider import Provider, Reject


def test_a_row_that_fails_leaves_its_place_in_the_top_to_the_next_best():
    def refuse(call):
        if any(set(row.values()) == {"3", "4"} for row in call.rows):
            raise Reject(400, "content_policy", "That is against the content policy.")

    def program(P):
        return P.documents().rank_llm("Best? {text}", k=2).using(on_error="null")

    with Provider({"Best?": int}, before=refuse) as provider:
        for texts in list(permutations("1234"))[:6]:
            result = rlmc.run(program, list(texts), model=provider.model(), cache=False)
            assert not any(failure.row in result.value for failure in result.failures)
