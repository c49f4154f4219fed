"""CSV and Excel as people save them: any separator, a title above the header, empty rows. Every cell stays text."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import polars as pl
from charset_normalizer import CharsetMatch, from_bytes

from ..records import Document, Held, UnreadableError

_SEPARATORS = ",;\t|"
_PROBED_ROWS = 200
_STEADY_ROWS = 5  # Someone who types a short table may well leave out its last cells.
_FAULT = "why the row is set aside"
_DAMAGE = r"[\x00ÿ]{32}|(?:[\x01-\x08\x0e-\x1f][^\n]*?){3}"  # Blocks that were never written, erased or overwritten.
_NUMBER_OR_DATE = re.compile(r"[-+\u2212]?[\d.,:/ TZ+-]*\d[\d.,:/ TZ+-]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Sheet:
    rows: pl.DataFrame
    """A text column for each header, and `record`, the row's number in the file. An empty cell is null."""
    title: list[list[str]]
    """The rows above the header."""
    ragged: pl.DataFrame
    """The `record` and `detail` of each row that cannot be trusted: it is too long, cut short or damaged."""
    decimal: str | None
    """The decimal mark, where the format settles it."""

    def held(self, kind: str) -> Held:
        detail = "the row " + pl.col("detail")
        return Held(kind, self.ragged.select("record", reasons=pl.lit(["INVALID_VALUE"]), detail=detail))

    def refuse_ragged(self) -> None:
        """For a table that is of use only whole."""
        if self.ragged.height:
            raise UnreadableError("row {} {}".format(*self.ragged.row(0)))


def is_workbook(name: str, head: bytes) -> bool:
    """A zip that reaches a reader is a zipped document, since Bronze opens the others."""
    zipped = head.startswith(b"PK\x03\x04") and re.search(rb"xl/|\[Content_Types\]|opendocument\.spreadsheet", head)
    return bool(zipped or (head.startswith(b"\xd0\xcf\x11\xe0") and name.lower().endswith(".xls")))


def _decoded(raw: bytes) -> CharsetMatch | None:
    """Nearly any bytes are valid Windows-1252, so it comes last."""
    matches = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    return min(matches, key=lambda match: match.encoding == "cp1252", default=None)


def text_of(raw: bytes) -> str:
    return str(_decoded(raw) or "")


def encoding_of(raw: bytes) -> str:
    """Of text with no byte-order mark, by the name that GDAL knows."""
    return "UTF-8" if (match := _decoded(raw)) and match.encoding == "utf_8" else "CP1252"


def headers_of(name: str, raw: bytes) -> list[str]:
    """The header of a workbook, or of text from its first bytes; empty when it is neither."""
    try:
        whole_lines = raw if is_workbook(name, raw) or b"\0" in raw else raw[: raw.rfind(b"\n") + 1] or raw
        return read_sheet(Document({name: whole_lines})).rows.drop("record").columns
    except UnreadableError:
        return []


def read_sheet(document: Document) -> Sheet:
    """A file with no header gets the columns `1`, `2` and so on. `--layer` names a workbook's sheet."""
    workbook = is_workbook(document.name, document.head)
    cells, torn = (_workbook_cells(document), pl.lit(False)) if workbook else _text_cells(text_of(document.body))
    cells = cells.with_columns(pl.all().str.strip_chars().replace("", None))
    top = [[cell or "" for cell in row] for row in cells.head(_PROBED_ROWS).rows()]
    at = _header_row(top)
    names = _distinct(top[at]) if at is not None else [str(place + 1) for place in range(_usual_width(top))]
    own, spill = cells.columns[: len(names)], cells.columns[len(names) :]
    fault = (
        pl.when(torn).then(pl.lit("is cut short or damaged"))
        .when(pl.any_horizontal(False, *(pl.col(column).is_not_null() for column in spill)))
        .then(pl.lit("has more cells than the header"))
    )  # fmt: skip
    body = cells.select(
        *(pl.col(column).alias(name) for column, name in zip(own, names, strict=True)),
        fault.alias(_FAULT),
        record=pl.int_range(1, pl.len() + 1),
    ).slice(0 if at is None else at + 1)
    repeats_header = pl.all_horizontal(pl.col(own_name).eq_missing(own_name) for own_name in names[:2])
    faulty = pl.col(_FAULT).is_not_null()
    body = body.filter(
        pl.any_horizontal(pl.nth(range(len(names))).is_not_null()) | faulty, ~repeats_header | (at is None)
    )
    title = [row for row in top[: at or 0] if any(row)]
    ragged = body.filter(faulty).select("record", detail=_FAULT)
    return Sheet(body.filter(~faulty).drop(_FAULT), title, ragged, "." if workbook else None)


def _text_cells(text: str) -> tuple[pl.DataFrame, pl.Expr]:
    """The cells, and which rows are torn."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")
    lines = text.split("\n", _PROBED_ROWS)[:_PROBED_ROWS]
    try:
        widths = {mark: [len(row) for row in csv.reader(lines, delimiter=mark) if row] or [0] for mark in _SEPARATORS}
        # The separator is the one that cuts most lines alike. Where commas tie with another, they are decimal marks.
        agreeing = {
            mark: max((n for width, n in Counter(each).items() if width > 1), default=0)
            for mark, each in widths.items()
        }
        separator = max(_SEPARATORS, key=lambda mark: (agreeing[mark], mark != ",")) if any(agreeing.values()) else ","
        schema = {f"c{place}": pl.String for place in range(max(widths[separator]) + 1)}
        text = re.sub(rf'(?<={re.escape(separator)}) +(?=")', "", text) if f'{separator} "' in text[:65_536] else text
        first = separator * (len(schema) - 1) + "\n"
        cells = pl.read_csv(
            (first + text).encode(), has_header=False, separator=separator, schema=schema, truncate_ragged_lines=True
        )[1:]
        torn = (pl.int_range(pl.len()) == pl.len() - 1) & _ends_within_a_row(text, separator)
        if pl.Series([text]).str.contains(_DAMAGE).item():
            torn |= pl.concat_str(pl.all(), ignore_nulls=True).str.contains(_DAMAGE)
        return cells, torn
    except (csv.Error, pl.exceptions.PolarsError) as error:
        raise UnreadableError(f"it is not a table of text ({str(error).splitlines()[0][:200]})") from None


def _ends_within_a_row(text: str, separator: str) -> bool:
    """A last line with no end, and fewer cells than a program gave those before it, may have lost half a number."""
    if text.endswith("\n"):
        return False
    lines = text.rsplit("\n", _STEADY_ROWS + 1)[1:]
    *before, last = [re.sub(r'"[^"]*"', "", line).count(separator) for line in lines] or [0]
    return len(before) == _STEADY_ROWS and len(set(before)) == 1 and 0 < last < before[0]


def _workbook_cells(document: Document) -> pl.DataFrame:
    import fastexcel

    try:
        book = fastexcel.read_excel(document.body)
        wanted = [name for name in book.sheet_names if name.lower() == (document.flags.layer or name).lower()]
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars() for name in wanted]
    except fastexcel.FastExcelError as error:
        raise UnreadableError(f"it is not a readable workbook ({str(error).splitlines()[0]})") from None
    if not sheets:
        raise UnreadableError(
            f"it has no sheet {document.flags.layer} (it has {', '.join(book.sheet_names)})", "MISSING_FIELD"
        )
    return max(sheets, key=len)  # A cover sheet or notes may come first.


def _filled_width(row: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _usual_width(top: list[list[str]]) -> int:
    if not any(map(any, top)):
        raise UnreadableError("it has no rows", "UNRECOGNISED_FILE")
    return max(map(_filled_width, top))


def _header_row(top: list[list[str]]) -> int | None:
    """The first row that is words, and about as full as the rows below it."""
    _usual_width(top)
    for index, row in enumerate(top):
        filled = [cell for cell in row if cell]
        below = sorted(sum(map(bool, each)) for each in top[index + 1 :] if any(each))
        usual = below[len(below) // 2] if below else 0
        words = sum(not _NUMBER_OR_DATE.fullmatch(cell) for cell in filled)
        if filled and len(filled) >= max(usual - 1, min(usual, 2)) and not filled[0].startswith("sep="):
            if words > len(filled) / 2 and not any(cell.endswith(":") for cell in filled):
                return index
            if words <= len(filled) / 2 and len(filled) >= usual:
                return None
    return None


def _distinct(header: list[str]) -> list[str]:
    names: list[str] = []
    for place, cell in enumerate(header[: _filled_width(header)], start=1):
        name = " ".join(cell.split()) or str(place)
        names.append(f"{name} {place}" if name in (*names, "record") or name.startswith(("^", "*")) else name)
    return names
