"""`gold.feature_overlaps`, for the pieces of features that changed, or that lie on a field that did."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from ...gold.feature_overlaps import NEEDED, Overlaps, ever_in_force, reaching
from ...gold.feature_tables import OVERLAPS
from ...registry import changes
from ...registry.tables import BOUNDARIES
from ...silver.layers.placing import BOX
from ...silver.layers.tables import FEATURES, PIECE
from ...storage.tables import Table
from ..stage import Output, Work

_PIECES = Table("pieces", "a piece of features", (PIECE,))


def build(work: Work) -> Iterator[Output]:
    store = work.store
    scope = work.scope("piece", {*work.changed(FEATURES)["piece"], *(() if work.rebuild else _on_redrawn(work))})
    if scope and not scope.values:
        return
    revisions, rows = ever_in_force(store.rows(BOUNDARIES)), OVERLAPS.of([])
    if revisions.height and store.highest(FEATURES, "reading"):
        rows = store.map_rows(FEATURES, scope, NEEDED, Overlaps(revisions))
    yield Output(OVERLAPS, rows, scope)


def _on_redrawn(work: Work) -> set[str]:
    """The pieces near any ground that the changed fields ever held."""
    if (redrawn := work.changed(BOUNDARIES)).is_empty():
        return set()
    boxes = changes.history(work.store, BOUNDARIES).join(redrawn, on="zone_id", how="semi").select(BOX).drop_nulls()
    near = partial(_pieces, where=reaching(boxes))
    return set(work.store.summarise(FEATURES, None, near, _PIECES, ["piece", *BOX])["piece"])


def _pieces(features: pl.DataFrame, where: pl.Expr) -> Iterator[pl.DataFrame]:
    yield features.filter(where).select("piece").unique()
