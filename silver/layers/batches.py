"""One body of features, judged as Silver will judge it, with no Spark and no lake."""

import polars as pl

from ..readers import feature_files
from ..records import Context, Document, Held, Records
from .checking import check
from .settling import REPEATED, conflicting

_VERDICT = pl.Schema(
    {
        "record": pl.Int64,
        "feature_id": pl.String,
        "content_hash": pl.Int64,
        "reasons": pl.List(pl.String),
        "detail": pl.String,
    }
)


def judge_features(body: bytes, context: Context, name: str = "batch.json") -> pl.DataFrame:
    """A row for each feature, in order. A sound one has a `content_hash`; any other has `reasons` and `detail`.

    The flags' `kind` is the layer. A body that cannot be read at all raises `UnreadableError`. Whether a sound feature
    is new, a retry or a correction depends on the lake, and is found there.
    """
    contract = context.settings.layers[str(context.flags.kind)]
    verdicts, sound = [pl.DataFrame(schema=_VERDICT)], []
    for finding in feature_files.read(Document({name: body}, context.flags, contract=contract)):
        if isinstance(finding, Held) and finding.rows.height:
            verdicts.append(finding.rows)
        elif isinstance(finding, Records) and finding.rows.height:
            passed, held = check(finding.rows, context)
            sound.append(passed.select("record", "feature_id", "content_hash", "newest", "received_at", "in_order"))
            verdicts.append(held)
    if sound:
        ids = pl.concat(sound).with_columns(held=conflicting())
        verdicts += [ids.filter(~pl.col("held")), ids.filter("held").select("record", "feature_id", **REPEATED)]
    return pl.concat(verdicts, how="diagonal_relaxed").select(_VERDICT.names()).sort("record")
