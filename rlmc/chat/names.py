"""Where a conversation that is known by its name is kept."""

import os
import re
from pathlib import Path

import platformdirs

from rlmc.errors import Refused
from rlmc.store.addresses import is_store


def home() -> Path:
    """Not the cache, which anyone may clear."""
    given = os.environ.get("RLMC_CONVERSATIONS")
    return Path(given) if given else platformdirs.user_data_path("rlmc") / "conversations"


def folder_named(name: str) -> Path:
    """A name with a slash is a path."""
    if "/" in name or os.sep in name:
        return Path(name).expanduser()
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise Refused(
            f"{name!r:.60} cannot name a conversation: use letters, digits, dots and dashes. "
            "To send one message: rlmc chat NAME MESSAGE"
        )
    return home() / name


def known_names() -> list[str]:
    return sorted(path.name for path in home().glob("*") if is_store(path))
