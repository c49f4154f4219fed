"""What is left out of a packed body or a Parquet file, and which files are passed over, changes no row."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from acrelake.storage.delta_lake import _shared_out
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


def test_a_body_that_polars_compressed_is_read():
    """Such bodies are in a lake until its first refresh, and a gateway may read them before that."""
    rows = pl.DataFrame({"name": ["a", "a"], "n": [1, 2]})
    first, rest = (each.write_ipc_stream(None, compression="lz4").getvalue() for each in (rows.head(1), rows[["n"]]))
    assert_frame_equal(unpack([len(first).to_bytes(4) + first + rest]), rows)


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 10**9)), min_size=1, max_size=12), st.integers(1, 5))
def test_tasks_share_out_each_row_of_each_file_once(sizes, tasks):
    files = pl.DataFrame(sizes, ["num_records", "size_bytes"], orient="row").with_columns(in_scope="num_records")
    runs = _shared_out(files.with_row_index("file"), tasks)
    taken = [(file, row) for file, first, rows, _ in runs.rows() for row in range(first, first + rows)]
    assert sorted(taken) == [(file, row) for file, (rows, _) in enumerate(sizes) for row in range(rows)]
    assert set(runs["task"]) <= set(range(tasks))


@given(st.lists(st.sets(st.integers(0, 20), min_size=1), min_size=1), st.sets(st.integers(0, 20)))
def test_just_the_files_whose_range_has_a_wanted_value_are_read(contents, wanted):
    ranges = [(min(values), max(values)) for values in contents]
    files = pl.DataFrame([*ranges, (None, None)], ["min.n", "max.n"], orient="row")
    expected = [(low, high) for low, high in ranges if any(low <= value <= high for value in wanted)]
    assert may_hold(files, Among("n", wanted)).rows() == [*expected, (None, None)] * bool(wanted)
