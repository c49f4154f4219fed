"""What every remark must have, under ICAR's names. A retraction needs only its `meta`."""

import pandera.polars as pa

REMARK = pa.DataFrameSchema({"animal.id": pa.Column(str), "note": pa.Column(str)}, name="remark/1")
