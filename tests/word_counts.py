"""A reduce whose answer shows whether any row was lost."""

RULES = {
    "Count": lambda texts: "n=" + str(sum(map(words_in, texts))),
    "Long?": lambda text: len(text) > 8,
}


PAGES = [f"page{n} " + "word " * 599 for n in range(40)]


def words_in(text):
    return int(text[2:]) if text.startswith("n=") else len(text.split())


def word_count(P):
    return P.documents().reduce_llm("Count the words. {text}")
