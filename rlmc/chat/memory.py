"""`rlmc.Memory`: a conversation that is kept whole, and searched instead of sent."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from rlmc.chat.messages import read_turns, row_of_turn, turn, write_turns
from rlmc.errors import Error, Refused
from rlmc.ir.rows import Row
from rlmc.runtime.options import AskOptions, lists_options
from rlmc.store.entries import Entry, Id
from rlmc.store.local import LocalBackend
from rlmc.store.store import Searchable, folder_of
from rlmc.store.writer import LocalWriter
from rlmc.tokens import count_tokens

if TYPE_CHECKING:
    from rlmc.api.result import Result
    from rlmc.root.resources import OnTurn

# The defaults for one reply.
LIMITS = {"max_iterations": 8, "max_subcalls": 40, "max_subcall_chars": 200_000}
SECONDS = 90


class Memory(Searchable):
    """One conversation, in a folder. Turns are only ever added, and are kept verbatim.

    Args:
        path: the folder, which is made if it is new.
        embeddings: as for `Store`.

    >>> import tempfile, rlmc
    >>> with rlmc.Memory(tempfile.mkdtemp(), embeddings=False) as memory:
    ...     _ = memory.append("Ana", "My locker code is 4417.")
    ...     _ = memory.append("Ben", "Lunch is at noon.")
    ...     [hit["speaker"] for hit in memory.search("locker", k=1)]
    ['Ana']
    """

    def __init__(self, path: str | os.PathLike[str], *, embeddings: bool | None = None) -> None:
        self._local = LocalBackend(folder_of(path), embeddings, conversation=True)
        super().__init__(self._local)
        self._counted = self._tokens = 0
        if not self._local.is_conversation:
            raise Refused(f"{path} is a store of documents, not a conversation.")

    def __iter__(self) -> Iterator[Row]:
        """Every turn in order, with its `id`, `speaker`, `time` and `text`."""
        return map(row_of_turn, self._local.entries())

    def append(self, speaker: str, text: str, id: Id | None = None) -> Id:
        """Store a turn and return its id. It is on disk when this returns.

        >>> memory = rlmc.Memory("talk", embeddings=False)
        >>> memory.append("Ana", "Hello.", id="greeting")
        'greeting'
        """
        return self._keep([turn(speaker, text, id, "A turn")])[0]

    @lists_options("chat")
    def reply(
        self,
        message: str,
        *,
        speaker: str = "user",
        max_seconds: float | None = None,
        **options: Unpack[AskOptions],
    ) -> "Result":
        """Store the message, have a root model that starts with no history answer, and store that.

        In place of the defaults below, a turn has 8 iterations, 40 subcalls of 200,000
        characters and 90 seconds. The result's `details["history_tokens"]` is what one request
        with the whole conversation in it would have taken.

        >>> memory = rlmc.Memory("talk", embeddings=False)
        >>> model = fake_model({"": "```python\\nFinal = 'Hello.'\\n```"})
        >>> memory.reply("Hi!", model=model).value
        'Hello.'
        """
        return self._reply(message, speaker, max_seconds, None, options)

    def import_messages(self, path: str | os.PathLike[str]) -> int:
        """Append a JSONL file's messages, all or none, and return how many were new.

        >>> _ = Path("old.jsonl").write_text('{"role": "user", "content": "Hi!"}')
        >>> rlmc.Memory("imported", embeddings=False).import_messages("old.jsonl")
        1
        """
        before = len(self)
        self._keep(read_turns(Path(path)))
        self._local.refresh()
        return len(self) - before

    def export_messages(self, path: str | os.PathLike[str]) -> None:
        """Write every turn as a line of JSON.

        >>> memory = rlmc.Memory("talk", embeddings=False)
        >>> _ = memory.append("Ana", "Goodbye.")
        >>> memory.export_messages("talk.jsonl")
        >>> "Goodbye." in Path("talk.jsonl").read_text()
        True
        """
        write_turns(self, Path(path))

    def delete(self) -> None:
        """Remove the conversation from the disk, for good.

        >>> rlmc.Memory("secret", embeddings=False).delete()
        >>> Path("secret").exists()
        False
        """
        self._local.destroy()

    def _reply(
        self,
        message: str,
        speaker: str,
        seconds: float | None,
        on_turn: "OnTurn | None",
        options: Any,
    ) -> "Result":
        from rlmc.chat.replying import answer

        if isinstance(message, str) and not message.strip():
            raise Refused("The message is empty.")
        id = self.append(speaker, message)
        history = self._history_tokens()
        chosen = LIMITS | {name: value for name, value in options.items() if value is not None}
        result = answer(self._local, id, SECONDS if seconds is None else seconds, on_turn, chosen)
        details = {**result.details, "history_tokens": history, "id": None}
        if result.partial is not None:
            said = turn("assistant", result.partial, None, "The reply")
            said.fields.update({"stopped": result.stopped} if result.stopped else {})
            try:
                details["id"] = self._keep([said])[0]
            except Error as error:  # the reply has been paid for
                logging.getLogger("rlmc").warning(note := f"The reply was not stored. {error}")
                result = replace(result, notes=[*result.notes, note])
        return replace(result, details=details)

    def _history_tokens(self) -> int:
        """Of the texts alone. Each turn is counted once, as turns never change."""
        while turns := self._local.numbered(self._counted + 1, self._counted + 1000):
            self._tokens += sum(count_tokens(block) for entry in turns for block in entry.blocks)
            self._counted += len(turns)
        return self._tokens

    def _keep(self, turns: Iterable[Entry]) -> list[Id]:
        with self._local.writing() as writer:
            return [self._put(writer, entry) for entry in turns]

    def _put(self, writer: LocalWriter, entry: Entry) -> Id:
        if entry.id is None or writer.holder(entry.id) is None:
            return writer.put(entry)
        kept = self._local.entry(entry.id)
        # Ids such as #1 recur in every conversation, so such a turn must match in time too.
        is_numbered = bool(re.fullmatch(r"#\d+", str(entry.id)))
        if kept and _content(kept, is_numbered) == _content(entry, is_numbered):
            return entry.id  # the same turn again, as when an import is repeated
        if is_numbered:
            return writer.put(replace(entry, id=None))
        raise Refused(f"Another turn has the id {entry.id!r}, and no turn is ever replaced.")


def _content(entry: Entry, timed: bool) -> object:
    return entry.label, "".join(entry.blocks), timed and entry.fields["time"]
