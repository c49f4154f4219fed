"""Land what is new in a folder that keeps filling, without reading again what was there before."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..bronze.arrivals import ARRIVALS
from ..bronze.files import File, Gatherer
from ..conf.errors import AcrelakeError
from ..silver import documents
from ..storage.tables import Among

if TYPE_CHECKING:
    from .lake import Lake


@dataclass(frozen=True)
class Arrived:
    landed: list[str]
    refused: dict[str, str]
    """Why, by path, for the files that are refused for the first time. They are tried again on every call."""


def land_arrivals(lake: Lake, folder: Path, source: str, **flags: Any) -> Arrived:
    """A file that is new or changed brings the rest of its document, such as a shapefile's sidecars."""
    scope = Among("source", [source])
    with lake.store.writing():
        before = {row["path"]: row for row in lake.store.rows(ARRIVALS, scope).iter_rows(named=True)}
        files = Gatherer(lake.settings.limits, folder, lake.path).listed(folder)
        # Noted before it is read, so that a file which grows meanwhile counts as changed next time.
        now = {file.name: _noted(file, source) for file in files}
        due = [group for group in documents.group(files) if any(before.get(f.name) != now[f.name] for f in group)]
        doubtful = {path for path, row in before.items() if row["refusal"]}
        batches = [[group for group in due if group[0].name not in doubtful]]
        batches += [[group] for group in due if group[0].name in doubtful]
        refusals = {path: why for batch in batches for path, why in _land(lake, batch, flags | {"source": source})}
        for path, why in refusals.items():
            now[path]["refusal"] = why
        if now != before:
            lake.store.replace(ARRIVALS, ARRIVALS.of(now.values()), scope)
    landed = [file.name for group in due for file in group if file.name not in refusals]
    return Arrived(landed, {path: why for path, why in refusals.items() if before.get(path) != now[path]})


def _noted(file: File, source: str) -> dict[str, Any]:
    stat = file.content.stat()
    return {
        "source": source,
        "path": file.name,
        "size_bytes": stat.st_size,
        "modified_ns": stat.st_mtime_ns,
        "refusal": None,
    }


def _land(lake: Lake, batch: list[list[File]], flags: dict[str, Any]) -> list[tuple[str, str]]:
    """The files that were refused, and why. Halving finds them, so that one bad archive holds up no other file."""
    try:
        if batch:
            lake.ingest(*(file.content for group in batch for file in group), refresh=False, **flags)
    except AcrelakeError as error:
        if len(batch) == 1:
            return [(file.name, str(error)) for file in batch[0]]
        return _land(lake, batch[: len(batch) // 2], flags) + _land(lake, batch[len(batch) // 2 :], flags)
    return []
