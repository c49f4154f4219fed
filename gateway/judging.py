"""Silver's own checks, run on what has just arrived. What the lake has seen before is for `memory.py` to say."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from ..bronze.files import File
from ..bronze.landing import PART_BYTES, parts_of
from ..conf.flags import Flags
from ..conf.settings import Settings
from ..silver import contracts, documents
from ..silver.herd.register import Register
from ..silver.readers import reader_for, with_its_sources
from ..silver.records import HEAD_BYTES, Context, Document
from ..silver.requests import Request, check_requests
from ..silver.tables import VALIDATED
from ..silver.validation import KINDS, Origin, validate
from .drain import opened
from .identities import JUDGED, as_judged, identified, of_validated

_META = dict.fromkeys(("source", "source_id", "modified"), pl.String)


@dataclass(frozen=True)
class Judge:
    settings: Settings
    register: Register

    def requests(self, requests: Sequence[Request]) -> pl.DataFrame:
        """`JUDGED`, numbered through all the requests; with each record's `meta`, where its kind has that."""
        found, metas = [pl.DataFrame(schema=JUDGED)], [pl.DataFrame(schema={"record": pl.Int64} | _META)]
        for each in check_requests(requests, self._context(Flags(), requests[0].received_at), KINDS):
            if each.sound.height:
                found.append(identified(each.kind, each.sound, self.register))
            if each.held.height:
                found.append(as_judged(each.kind, each.held))
            if _META.keys() <= each.read.schema.keys():
                metas.append(each.read.select("record", *_META).filter(each.read["record"].is_first_distinct()))
        rows = pl.concat(found).sort("record")
        return rows.join(pl.concat(metas, how="vertical_relaxed"), on="record", how="left", maintain_order="left")

    def file(self, content: Path, name: str, flags: Flags, received_at: datetime) -> pl.DataFrame:
        """`JUDGED` for each document in an upload, with its `file`."""
        context, found = self._context(with_its_sources(flags, self.settings), received_at), []
        with tempfile.TemporaryDirectory(prefix="acrelake-") as scratch:
            for group in documents.group(opened(content, name, self.settings, Path(scratch))):
                origin = Origin(0, {file.name: "" for file in group})
                for document in _in_parts(group, context.flags):
                    rows = [VALIDATED.of([]), *map(VALIDATED.conform, validate(document, origin, context))]
                    found.append(of_validated(pl.concat(rows), self.register).with_columns(file=pl.lit(group[0].name)))
        return pl.concat(found)

    def _context(self, flags: Flags, received_at: datetime) -> Context:
        return Context(flags, received_at, self.settings, contracts.compiled())


def _in_parts(files: Sequence[File], flags: Flags) -> Iterator[Document]:
    """A long file of lines is read a part at a time, as Silver reads it."""
    main, *others = files
    with main.content.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    is_long = not others and main.content.stat().st_size > PART_BYTES
    if is_long and (reader := reader_for(main.name, head, flags.kind)) and reader.takes_parts(head):
        line = 1
        for part in parts_of(main.content):
            yield Document({main.name: part}, flags, head, line)
            line += part.count(b"\n")
    else:
        yield Document({file.name: file.content.read_bytes() for file in files}, flags)
