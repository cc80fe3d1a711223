from tests import reference


def test_the_reference_matches_the_code():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run: python -m tests.reference"
