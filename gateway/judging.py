"""Silver's own checks, run on what has just arrived. What the lake has seen before is for `memory.py` to say."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from ..conf.flags import Flags
from ..conf.settings import Settings
from ..silver import contracts, documents
from ..silver.herd.register import Register
from ..silver.records import Context, Document
from ..silver.requests import Request, check_requests
from ..silver.tables import VALIDATED
from ..silver.validation import KINDS, Origin, validate
from .drain import opened
from .identities import JUDGED, as_judged, identified, of_validated


@dataclass(frozen=True)
class Judge:
    settings: Settings
    register: Register

    def requests(self, requests: Sequence[Request]) -> pl.DataFrame:
        """`JUDGED`, numbered through all the requests; with each record's own `source_id`, where its kind has one."""
        found, names = [pl.DataFrame(schema=JUDGED)], []
        for each in check_requests(requests, self._context(Flags(), requests[0].received_at), KINDS):
            if each.sound.height:
                found.append(identified(each.kind, each.sound, self.register))
            if each.held.height:
                found.append(as_judged(each.kind, each.held))
            if "source_id" in each.read.schema:
                names.append(each.read.select("record", "source_id").filter(pl.col("record").is_first_distinct()))
        rows = pl.concat(found).sort("record")
        if not names:
            return rows.with_columns(source_id=pl.lit(None, pl.String))
        return rows.join(pl.concat(names), on="record", how="left", maintain_order="left")

    def file(self, content: Path, name: str, flags: Flags, received_at: datetime) -> pl.DataFrame:
        """`JUDGED` for each document in an upload, with its `file`."""
        source = self.settings.sources.get(flags.source or "")
        context = self._context(flags.over(Flags(**dict(source))) if source else flags, received_at)
        found = []
        with tempfile.TemporaryDirectory(prefix="acrelake-") as scratch:
            for group in documents.group(opened(content, name, self.settings, Path(scratch))):
                files = {file.name: file.content.read_bytes() for file in group}
                rows = validate(Document(files, context.flags), Origin(0, dict.fromkeys(files, "")), context)
                judged = of_validated(pl.concat([VALIDATED.of([]), *map(VALIDATED.conform, rows)]), self.register)
                found.append(judged.with_columns(file=pl.lit(group[0].name)))
        return pl.concat(found)

    def _context(self, flags: Flags, received_at: datetime) -> Context:
        return Context(flags, received_at, self.settings, contracts.compiled())
