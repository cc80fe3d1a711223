"""A result's rows as a DataFrame, whatever the values are."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import combinations_with_replacement
from uuid import UUID

import pytest

import rlmc
from rlmc.api import conversions

AWKWARD = [
    *map(Decimal, ["1.5", "Infinity", "1E+400", "1E-400", "9" * 50]),
    *(1, 2**64, 10**400, 1.5, float("inf"), True, "text", b"\xff", 1j, Fraction(1, 3), UUID(int=1)),
    *(date.min, datetime.max, datetime(2020, 1, 1, tzinfo=UTC), time(1), timedelta.max),
    *([], {}, [Decimal("Infinity")], {"a": [1, "b"]}, None),
]


@pytest.mark.parametrize("nan", ["NaN", "sNaN"])
def test_a_decimal_nan_is_a_missing_value(nan):
    result = rlmc.run(lambda P: P.rows(), [{"x": Decimal("1.5")}, {"x": Decimal(nan)}])
    assert result.to_polars()["x"].to_list() == [Decimal("1.5"), None]
    assert result.to_pandas()["x"].isna().tolist() == [False, True]


def test_any_two_values_share_a_column_unchanged(capfd):
    for pair in combinations_with_replacement(AWKWARD, 2):
        rows = [{"x": value} for value in pair]
        assert conversions.to_polars(rows, {})["x"].to_list() == list(pair)
        column = conversions.to_pandas(rows, {})["x"]
        assert column.dropna().tolist() == [value for value in pair if value is not None]
    assert "panicked" not in capfd.readouterr().err
