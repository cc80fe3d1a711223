"""Chunks that follow headings."""

import rlmc


def test_a_heading_pattern_that_matches_nothing_is_pointed_out(caplog):
    rlmc.run(lambda P: P.chunks(at="^Chapter"), ["Front matter", "Chapter 1"])
    assert not caplog.text
    rlmc.run(lambda P: P.chunks(at="^#+ "), "Chapter 1")
    assert "No line matches at='^#+ '" in caplog.text
