"""Boundaries in the formats that GDAL reads."""

import re
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import cast

import polars as pl

from ..records import Document, Finding, Note, Reader, UnreadableError
from .features import as_outlines
from .json_text import text_of

_SUFFIXES = (
    *(".shp", ".gpkg", ".geojson", ".geojsonl", ".geojsons", ".topojson", ".kml", ".kmz", ".gml", ".fgb"),
    *(".gdbtable", ".tab", ".mif", ".sqlite", ".dxf", ".jml", ".gmt", ".vrt"),
)
_SIGNS = {  # The suffix that GDAL needs to see, for content that shows its format.
    r"\ASQLite format 3\x00[\s\S]{52}GP": ".gpkg",
    r"\Afgb": ".fgb",
    r'"type"\s*:\s*"(Feature|FeatureCollection|Polygon|MultiPolygon|Topology)"|"esriGeometryPolygon"': ".json",
    r"<kml\b": ".kml",
    r"opengis\.net/gml": ".gml",
    r'\A[^{<][\s\S]*"(MULTI)?POLYGON ?\(\(': ".csv",
}
_WGS84_BY_DEFINITION = ("GeoJSON", "GeoJSONSeq", "TopoJSON")
# GDAL would follow these to other files and to URLs.
_POINTS_ELSEWHERE = re.compile(rb"<OGR(VRT|WFS)DataSource|<(wfs:)?WFS_Capabilities|gdal_streamed_alg|<!ENTITY", re.I)
_OFFLINE = {"GDAL_HTTP_PROXY": "offline://", "GDAL_HTTPS_PROXY": "offline://", "GML_DOWNLOAD_SCHEMA": "NO"}


@dataclass(frozen=True)
class Layer:
    name: str
    attributes: pl.DataFrame
    geometry: pl.Series
    crs: str | None
    means_wgs84: bool

    @property
    def has_polygons(self) -> bool:
        import shapely

        kinds = shapely.get_type_id(shapely.from_wkb(self.geometry.to_numpy(), on_invalid="fix"))
        return bool({3, 6, 7} & set(kinds.tolist()))


def _suffix_by_content(head: bytes) -> str | None:
    texts = head.decode("latin-1"), text_of(head)
    return next((suffix for sign, suffix in _SIGNS.items() if any(re.search(sign, text) for text in texts)), None)


def _recognises(name: str, head: bytes) -> bool:
    return name.lower().endswith(_SUFFIXES) or _suffix_by_content(head) is not None


def layers(document: Document) -> Iterator[Layer]:
    """The document's layers that have features, read one at a time."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    if _POINTS_ELSEWHERE.search(document.head):
        raise UnreadableError("it points at other files or addresses; ingest those instead", "UNRECOGNISED_FILE")
    pyogrio.set_gdal_config_options(_OFFLINE | {"SHAPE_RESTORE_SHX": "YES", "OGR_GEOJSON_MAX_OBJ_SIZE": "0"})
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        path = _laid_out(document, Path(scratch))
        try:
            for name, kind in pyogrio.list_layers(path):
                if kind is None:
                    continue
                about, table = pyogrio.read_arrow(path, layer=name)
                column = about["geometry_name"] or "wkb_geometry"
                geometry = pl.Series(table[column].to_pylist(), dtype=pl.Binary)
                attributes = cast(pl.DataFrame, pl.from_arrow(table.drop_columns([column])))
                # GDAL reports WGS84 for GeoJSON that declares nothing, even when its numbers are metres.
                geojson = pyogrio.read_info(path, layer=name)["driver"] in _WGS84_BY_DEFINITION
                silent = geojson and not re.search(rb'"crs"\s*:\s*\{', path.read_bytes())
                if table.num_rows:
                    yield Layer(name, attributes, geometry, None if silent else about["crs"], silent)
        except (DataSourceError, DataLayerError) as error:
            raise UnreadableError(f"GDAL cannot read it ({str(error).replace(str(path), path.name)[:200]})") from None


def _laid_out(document: Document, folder: Path) -> Path:
    """Write the files where GDAL can open them, and return what to open."""
    main = PurePosixPath(document.name)
    if main.suffix.lower() == ".gdbtable":
        (folder := folder / "document.gdb").mkdir()
    for name, body in document.files.items():
        (folder / PurePosixPath(name).name.lower()).write_bytes(body)
    path = folder / main.name.lower()
    if len(document.files) == 1 and (suffix := _suffix_by_content(document.head)) and main.suffix.lower() != ".kmz":
        path = path.rename(path.with_suffix(suffix))
        if suffix == ".json":
            path.write_text(text_of(document.body), encoding="utf-8")
    return folder if folder.suffix == ".gdb" else path


def _read(document: Document) -> Iterator[Finding]:
    wanted = document.flags.layer
    drawn = [layer for layer in layers(document) if layer.has_polygons]
    names = ", ".join(layer.name for layer in drawn)
    if not drawn:
        raise UnreadableError("it has no polygons, so it holds no boundaries", "UNRECOGNISED_FILE")
    if wanted:
        drawn = [layer for layer in drawn if layer.name.lower() == wanted.lower()]
        if not drawn:
            raise UnreadableError(f"it has no layer {wanted} for --layer (it has {names})", "MISSING_FIELD")
    elif not document.name.lower().endswith((".kml", ".kmz")) and len(drawn) > 1:  # KML's layers are only folders.
        drawn = drawn[:1]
        yield Note(f"{document.name}: read the first of its polygon layers ({names}); --layer chooses another")
    first, geometry = drawn[0], pl.concat(layer.geometry for layer in drawn)
    attributes = pl.concat((layer.attributes for layer in drawn), how="diagonal_relaxed")
    yield as_outlines(
        attributes, geometry, first.crs, means_wgs84=first.means_wgs84, id_column=document.flags.id_column
    )


READER = Reader(("boundary",), _recognises, _read)
