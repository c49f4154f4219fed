"""What is left out of a packed body or a Parquet file, and which files are passed over, changes no row."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from acrelake.storage.packing import pack, unpack
from acrelake.storage.parquet import may_hold
from acrelake.storage.tables import Among

SCHEMA = {"name": pl.String, "n": pl.Int32, "spans": pl.List(pl.Float64), "patch": pl.Binary, "on": pl.Boolean}
FEW_VALUES = (["a", ""], [0, 7], [[], [1.5, None]], [b"", b"\0"], [True, False])
ROWS = st.lists(st.tuples(*(st.sampled_from([None, *values]) for values in FEW_VALUES)), max_size=4)


@given(st.lists(ROWS, min_size=1, max_size=3))
def test_bodies_unpack_to_their_rows_whichever_columns_are_constant_or_empty(batches):
    frames = [pl.DataFrame(rows, SCHEMA, orient="row") for rows in batches]
    assert_frame_equal(unpack(map(pack, frames)), pl.concat(frames))


@given(st.lists(st.sets(st.integers(0, 20), min_size=1), min_size=1), st.sets(st.integers(0, 20)))
def test_just_the_files_whose_range_has_a_wanted_value_are_read(contents, wanted):
    ranges = [(min(values), max(values)) for values in contents]
    files = pl.DataFrame([*ranges, (None, None)], ["min.n", "max.n"], orient="row")
    expected = [(low, high) for low, high in ranges if any(low <= value <= high for value in wanted)]
    assert may_hold(files, Among("n", wanted)).rows() == [*expected, (None, None)] * bool(wanted)
