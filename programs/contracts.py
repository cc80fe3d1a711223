"""Turn a folder of contracts into a spreadsheet in which each value can be traced to its source.

rlmc run programs/contracts.py programs/data/contracts --model openai/MODEL --out terms.xlsx

The embedded model cannot do this. The sample contracts are model-written, and their parties are
invented.
"""

from datetime import date
from typing import Annotated

from pydantic import Field

import rlmc


@rlmc.program
def terms(P):
    found = P.documents().extract_llm(
        "Read this contract. {text}",
        parties=list[str],
        starts=date,
        fee=Annotated[float, Field(description="in euros a month")],
        notice_days=Annotated[int, Field(description="to end the contract")],
    )
    return found.drop("text", "line", "offset")
