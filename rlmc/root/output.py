"""What code prints, cut to a size that fits a prompt."""

MOST_OUTPUT = 8000


class PrintedText:
    """Keeps the start and the end, however much is written."""

    def __init__(self, most: int = MOST_OUTPUT) -> None:
        self._head_size, self._tail_size = most - most // 4, most // 4
        self._head = self._tail = ""
        self._size = 0

    def write(self, stream: str, text: str) -> None:
        self._size += len(text)
        room = self._head_size - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:][-self._tail_size :])[-self._tail_size :]

    def __str__(self) -> str:
        missing = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {missing:,} characters left out ...]\n" if missing else ""
        return self._head + gap + self._tail


def clip(text: str, most: int = MOST_OUTPUT) -> str:
    output = PrintedText(most)
    output.write("stdout", text)
    return str(output)
