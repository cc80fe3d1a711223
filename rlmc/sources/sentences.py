"""The marks that end a sentence, in any script."""

import functools


@functools.cache
def sentence_marks() -> str:
    """Unicode's list, less ASCII and the full stops that also go in numbers and abbreviations."""
    import regex

    beyond_ascii = "".join(map(chr, range(0x80, 0x20000)))  # the higher planes have no punctuation
    return "".join(regex.findall(r"\p{Sentence_Break=STerm}", beyond_ascii))
