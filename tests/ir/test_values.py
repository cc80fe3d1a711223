"""Values that JSON has no plain form for."""

import os
import subprocess
import sys
from datetime import date

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider

WITH_SETS = """
import sys, rlmc

def main(P, known: set[str] = set("abcdef")):
    rows = P.lines().derive(tags=lambda row: known)
    rows = rows.map_llm("Which of {known}? {tags}", tag=rlmc.Labels(known))
    return rows.explode("tags").reduce_llm("Count {tags} {tag}")

model = rlmc.Model("openai/sim", api_base=sys.argv[1], price=(0, 0))
print(rlmc.run(main, "a", model=model).usage.calls)
"""


def test_sets_do_not_make_another_process_pay_again():
    def calls(seed):
        command = [sys.executable, "-c", WITH_SETS, provider.url]
        return int(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}))

    with Provider({"Which": "a", "Count": "six"}) as provider:
        assert [calls("1"), calls("2")] == [2, 0]


def test_a_dict_with_dates_for_keys_can_be_sent():
    def program(P):
        rows = P.lines().map_llm("When? {text}", days=dict[date, int])
        return rows.filter_llm("Leap? {days}").count()

    model = fake_model({"When?": {"2024-02-29": 1}, "Leap?": lambda days: "2024-02-29" in days})
    assert rlmc.run(program, "a", model=model).value == 1
