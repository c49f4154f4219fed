"""What a research sensor reading must be."""

import pandera.polars as pa

MEASUREMENT = pa.DataFrameSchema(
    {
        "device_id": pa.Column(str),
        "metric": pa.Column(str),
        "value": pa.Column(float),
        "latitude": pa.Column(float, pa.Check.in_range(-90, 90, error="LATITUDE_OUT_OF_RANGE"), nullable=True),
        "longitude": pa.Column(float, pa.Check.in_range(-180, 180, error="LONGITUDE_OUT_OF_RANGE"), nullable=True),
    },
    name="measurement/1",
)
