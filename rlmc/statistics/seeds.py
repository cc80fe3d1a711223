"""Random numbers that follow from a seed."""

import hashlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np


def generator(seed: int, purpose: str) -> "np.random.Generator":
    """Each purpose gets its own stream, so that one draw says nothing about another."""
    import numpy as np

    digest = hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))
