"""What every statistic must have. Its bounds and unit are settings, so `checking.py` makes those rules."""

import pandera.polars as pa

OBSERVATION = pa.DataFrameSchema(
    {"animal": pa.Column(str), "metric": pa.Column(str), "unit": pa.Column(str), "value": pa.Column(float)},
    name="observation/1",
)
