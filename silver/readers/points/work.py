"""A table of work as fixes: what was done, by which machine, in what order."""

import zlib
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from ....conf.crops import crop_named, is_fertilizer
from ...records import Finding, Note, Records, UnreadableError
from ...times import zone_at
from ..cells import folded, iso_times, plain_numbers
from ..json_telemetry import FIELDS
from .clocks import Times, spelt_out, times_of
from .columns import require_named, users_mapping
from .measures import Measures
from .table import WorkTable
from .track import Track, patch_areas_m2

YIELDS = ("wet_yield", "dry_yield", "yield")
_OPERATIONS = {
    **dict.fromkeys(("planting", "seeding", "sowing", "drilling"), "plant"),
    **dict.fromkeys(("fertilizing", "fertilising", "fertilise", "spreading"), "fertilize"),
    **{"spraying": "spray", "harvesting": "harvest", "grain harvest": "harvest", "tillage": "till"},
}
_FURTHEST_STEP_M = 200  # Points further apart than this are places, not a machine's track.
_NUMBERS = ("event_seq", "latitude", "longitude", "application_rate", "width_m", "yield_kg_ha", "moisture_pct")

Finish = Callable[[pl.DataFrame], pl.DataFrame]


def read_work(table: WorkTable, name: str, finish: Finish = lambda rows: rows) -> Iterator[Finding]:
    """`finish` adds what a vendor's sidecar knows, before each fix is given its identity."""
    if not table.flags.mapping and {"deviceid", "eventseq"} <= {folded(each) for each in table.cells.columns}:
        yield Records("telemetry", _as_messages(table))
        return
    for mapping in users_mapping(table.flags):
        require_named(table.columns, mapping)
    _require_work(table)
    rows = table.placed().with_columns(
        record=table.records,
        row=pl.int_range(pl.len()),
        **{role: table.text(role) for role in ("device", "section", "job", "product")},
    )
    _require_track(table, rows)
    times = times_of(table)
    order = _order_of_travel(rows.with_columns(event_at=times.moments, order=table.numbers("order")))
    measures = Measures(table, track := Track.of(rows[order]))
    rows = _with_measures(rows, table, measures, track).with_columns(event_at=times.moments)
    faults = table.faults
    rows = _identified(finish(_with_originals(rows, table)[order]), times).join(
        faults.rows, on="record", how="anti", maintain_order="left"
    )
    if not table.flags.timezone and rows.schema["event_at"] == pl.String and not times.basis:
        rows = rows.with_columns(zone_at_position=pl.lit(zone_at(rows.select("longitude", "latitude").median().row(0))))
    yield faults
    yield Records("telemetry", rows.with_columns(exported=True))
    yield from (Note(f"{name}: {remark}") for remark in (times.remark, *measures.remarks) if remark)


def _as_messages(table: WorkTable) -> pl.DataFrame:
    """JSON telemetry's own fields, which mean in a table just what they mean there."""
    headers = {folded(header): header for header in table.cells.columns}
    rows = table.cells.select(pl.col(headers[folded(name)]).alias(name) for name in FIELDS if folded(name) in headers)
    decimal = table.decimal
    rows = rows.with_columns(plain_numbers(rows[name], decimal) for name in _NUMBERS if name in rows.schema)
    if rows.schema.get("event_at") == pl.Datetime:
        rows = rows.with_columns(pl.col("event_at").dt.to_string("iso:strict"))
    elif "event_at" in rows.schema:
        rows = rows.with_columns(iso_times(spelt_out(rows["event_at"].cast(pl.String)), order=table.flags.date_order))
    if table.shapes is not None or not {"longitude", "latitude"} <= set(rows.columns):
        rows = rows.with_columns(table.placed())
    return rows.with_columns(record=table.records)


def _require_work(table: WorkTable) -> None:
    columns, flags = table.columns, table.flags
    if table.shapes is None and not columns.position:
        raise UnreadableError(
            f"none of its columns ({', '.join(columns.headers)[:200]}) is a position; name them with --mapping",
            "UNRECOGNISED_FILE",
        )
    told = flags.kind == "telemetry" or flags.mapping or table.value("operation")
    timed = "time" in columns and (flags.operation or "operation" in columns)
    if not (told or timed or columns.any("width", "rate", *YIELDS) or ("flow" in columns and "distance" in columns)):
        raise UnreadableError(
            "it has positions, but no width, rate or yield that would make them field work; if they are, give"
            " --operation, or name its columns with --mapping",
            "UNRECOGNISED_FILE",
        )


def _require_track(table: WorkTable, rows: pl.DataFrame) -> None:
    told = table.flags.kind == "telemetry" or table.flags.mapping or table.columns.any("operation", "section")
    if not told and Track.of(rows).nearness_m > _FURTHEST_STEP_M:
        raise UnreadableError(
            "its points lie too far apart to be a machine's track; if they are one, give --as telemetry",
            "UNRECOGNISED_FILE",
        )


def _order_of_travel(rows: pl.DataFrame) -> pl.Series:
    """A file may have been sorted by anything. Its own counter is believed unless it restarts."""
    track = ("device", "section", "job")
    counted = rows["order"].count() and rows.select(*track, "event_at", "order").is_unique().all()
    return rows.sort(*track, "event_at", "order" if counted else "row")["row"]


def _with_measures(rows: pl.DataFrame, table: WorkTable, measures: Measures, track: Track) -> pl.DataFrame:
    rate, rate_unit = measures.rate()
    operation = _operation(table, rows["product"], rate, rate_unit)
    # SMS has one column for whatever was harvested, planted or applied.
    products = rows["product"].drop_nulls().unique()
    is_crop = pl.col("product").is_in([name for name in products if crop_named(name)]) | (operation == "harvest")
    rows = rows.with_columns(
        crop=pl.coalesce(table.text("crop"), pl.when(is_crop).then("product")),
        product=pl.when(~is_crop).then("product"),
        width_m=measures.width_m(harvest=bool((operation == "harvest").all())),
        logged_m=measures.distance_m,
    )
    names = {name: crop.name for name in rows["crop"].drop_nulls().unique() if (crop := crop_named(name))}
    rows = rows.with_columns(pl.col("crop").replace(names))
    if rows["patch"].count():
        rows = _sized_by_patches(rows, track)
    wet, moisture = measures.wet_yield(rows["crop"], rows["logged_m"] * rows["width_m"])
    extras = measures.unconverted | ({"variety": table.text("variety")} if "variety" in table.columns else {})
    return rows.with_columns(
        operation_type=operation,
        application_rate=rate,
        rate_unit=rate_unit,
        yield_kg_ha=wet,
        moisture_pct=moisture,
        flow_kg_s=measures.converted("flow"),
        interval_s=measures.converted("interval"),
        heading_deg=measures.converted("heading"),
        working=pl.col("width_m").ne_missing(0) & table.working(),
        metadata=pl.DataFrame(extras).to_struct().struct.json_encode() if extras else pl.lit(None, pl.String),
    )


def _sized_by_patches(rows: pl.DataFrame, track: Track) -> pl.DataFrame:
    """Distance times width is the patch's area. With no width given, it is what the usual patch and step imply."""
    areas = patch_areas_m2(rows)
    usual = float(np.nanmedian(areas.to_numpy()))
    implied = float(np.clip(round(usual / (track.usual_step_m or usual**0.5 or 1), 1), 0.1, 150))
    width = pl.when(pl.col("width_m") > 0).then("width_m").when(areas.is_not_null()).then(implied).otherwise("width_m")
    return rows.with_columns(width_m=width, logged_m=pl.coalesce(areas / width, "logged_m"))


def _operation(table: WorkTable, products: pl.Series, rate: pl.Series, rate_unit: pl.Series) -> pl.Series:
    """What the file says or shows, else the flag: one --operation may go with a whole folder."""
    columns, told = table.columns, table.text("operation").str.to_lowercase().replace(_OPERATIONS)
    if not told.has_nulls():
        return told
    header = folded(columns["rate"].header) if "rate" in columns else ""
    counted = "rate" in columns and {each.base for each in columns["rate"].units} == {"count/ha"}
    names = products.drop_nulls().unique()
    weighs = columns.any(*YIELDS) or ("flow" in columns and "moisture" in columns)
    if weighs and not rate.count():
        shown = "harvest"
    elif counted or (rate_unit == "count/ha").any() or header.startswith(("seed", "population")):
        shown = "plant"
    elif weighs and not table.flags.operation:  # A yield map with the season's rates joined to it.
        shown = "harvest"
    elif len(names) and all(map(is_fertilizer, names)):
        shown = "fertilize"
    elif (shown := table.flags.operation) is None and not told.count():
        raise UnreadableError(
            "it does not say what work it shows; give --operation plant, spray, fertilize, harvest, till or other",
            "MISSING_FIELD",
        )
    return told.fill_null(pl.Series([shown], dtype=pl.String))


def _with_originals(rows: pl.DataFrame, table: WorkTable) -> pl.DataFrame:
    """Each row's `original`: itself, or its first copy in a file to which the same rows were appended again.

    Equal rows that follow one another are no copies, since a log may run faster than its clock and its receiver.
    """
    content = pl.col("content")
    rows = rows.with_columns(content=rows.select("longitude", "latitude").hash_rows())
    if not rows["content"].is_unique().all() and table.cells.width:
        rows = rows.with_columns(content.xor(table.cells.hash_rows(seed=1)))
    if rows["content"].is_unique().all():
        return rows.with_columns(original="row")
    run_start = pl.when(content.ne_missing(content.shift())).then("row").forward_fill()
    rows = rows.with_columns(in_run=pl.col("row") - run_start)
    return rows.with_columns(original=pl.first("row").over("content", "in_run"))


def _identified(rows: pl.DataFrame, times: Times) -> pl.DataFrame:
    """Rows, in the order of travel, with an identity that another export of the same work would give them too.

    That is the machine, the section and the time, with a number made from the work. Where the file has no full serial
    or no time of day, the position goes into the number too, and the first position into the job's name.
    """
    device = pl.col("device")
    vague = (device.str.len_chars() < 8).fill_null(True) | (times.basis is not None)
    start = pl.format("from {}, {}", pl.first("latitude").round(5), pl.first("longitude").round(5)).over("job")
    work = pl.concat_str("operation_type", "product", separator="/", ignore_nulls=True)
    codes = {name: zlib.crc32(name.encode()) for name in rows.select(work).to_series().unique()}
    is_original = pl.col("original") == pl.col("row")
    rows = rows.with_columns(
        *(
            pl.when(vague).then((pl.col(axis) * 1e6).round().cast(pl.Int64, strict=False)).fill_null(0).alias(axis[:3])
            for axis in ("longitude", "latitude")
        ),
        work=work.replace_strict(codes, return_dtype=pl.Int64),
        device_id=pl.when(device.str.len_chars() >= 8)
        .then(device)
        .otherwise(pl.coalesce("machine-" + device, "unnamed-" + pl.col("operation_type"))),
        job=pl.when(vague).then(pl.concat_str("job", start, separator=" ", ignore_nulls=True)).otherwise("job"),
        log_order=(is_original.cum_sum().cast(pl.Int64) - 1).over("device", "section", "job"),
        time_basis=pl.lit(times.basis or "offset"),
    )
    alike = ("device_id", "section", "event_at", "work", "lon", "lat")
    rows = rows.with_columns(repeat=(is_original.cum_sum().cast(pl.Int64) - 1).over(alike))
    if not rows.select(is_original.all()).item():
        rows = rows.with_columns(pl.col("repeat", "log_order").min().over("original"))
    number = np.zeros(rows.height, dtype=np.uint64)
    for part in rows.select("work", "lon", "lat", "repeat"):  # Plain arithmetic, which no library's version alters.
        number = number * np.uint64(6_364_136_223_846_793_005) + part.to_numpy().astype(np.uint64)
    return rows.with_columns(event_seq=pl.Series(number & np.uint64(2**53 - 1)).cast(pl.Int64))
