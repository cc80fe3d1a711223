"""What goes to disk grows with the input, and not with its square."""

import pytest

import rlmc
from rlmc.runtime.spool import Spool


@pytest.mark.parametrize(
    "then",
    [
        lambda words: words.sort("w").select("w"),
        lambda words: words.sort("w").limit(3),
        lambda words: words.select("w").join(words, on="w").count(),
        lambda words: words.group_by("w").agg(n="count()"),
    ],
)
def test_an_exploded_text_is_not_written_once_for_each_word(then, monkeypatch):
    sizes, close = [], Spool.close

    def measured(spool):
        sizes.append(spool._db.execute("PRAGMA page_count").fetchone()[0] * 4096)
        close(spool)

    monkeypatch.setattr(Spool, "close", measured)
    monkeypatch.setattr("rlmc.runtime.operators.blocking._GROUPS_IN_MEMORY", 10)
    text = " ".join(f"word{n}" for n in range(2000))
    result = rlmc.run(lambda P: then(P.documents().derive(w="text.split()").explode("w")), text)
    assert result.value and 0 < sum(sizes) < 50 * len(text)


def test_a_shared_text_comes_back_whole():
    texts = [f"b{n} a{n} " + "x" * 2000 for n in range(100)]

    def program(P):
        return P.documents().derive(w="text.split()[:2]").explode("w").sort("w").select("w", "text")

    expected = sorted((word, text) for text in texts for word in text.split()[:2])
    assert [(row["w"], row["text"]) for row in rlmc.run(program, texts).value] == expected
