"""Each command beside its call in Python. They run in this order on one lake, so those that change it come last."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from acrelake import Lake

TOTAL = "SELECT sum(covered_acres) FROM gold.acreage"
FIELD, LOG = "F007", "plant-rig-01.jsonl"


class Verb(NamedTuple):
    command: str
    arguments: tuple[str | Path, ...]
    call: Callable[[Lake], object] | None


def verbs(out: Path, top_up: Path) -> list[Verb]:
    """`out` is an empty folder for their files."""
    (settings := out / "settings.yml").write_text("health: {backlog_minutes: 30}")
    (trial := out / "trial.yml").write_text(f"id: trial\ntemplate: field_summary\nselect: {{zones: [{FIELD}]}}")
    table, page, drafts = out / "acreage.csv", out / "report.html", out / "drafts.geojson"
    return [
        Verb("status", (), Lake.status),
        Verb("refresh", (), Lake.refresh),
        Verb("sql", (TOTAL,), lambda lake: lake.sql(TOTAL)),
        Verb("trace", (FIELD,), lambda lake: lake.trace(FIELD)),
        Verb("export", ("gold.acreage", table), lambda lake: lake.export("gold.acreage", table)),
        Verb("report", (page,), lambda lake: lake.report(page)),
        Verb("verify", (), Lake.verify),
        Verb("quarantine list", (), lambda lake: lake.quarantine.list()),
        Verb("boundaries list", (), lambda lake: lake.boundaries.list()),
        Verb("boundaries show", (FIELD,), lambda lake: lake.boundaries.show(FIELD)),
        Verb("boundaries overlaps", (), lambda lake: lake.boundaries.overlaps()),
        Verb("boundaries suggest", (drafts,), lambda lake: lake.boundaries.suggest(drafts)),
        Verb("token", ("--source", "rig", "--scope", "telemetry:write"), None),
        Verb("ingest --dry-run", (top_up,), lambda lake: lake.ingest(top_up, dry_run=True)),
        Verb("configure", (settings,), lambda lake: lake.configure(settings)),
        Verb("experiment add", (trial,), lambda lake: lake.experiments.add(trial)),
        Verb("experiment run", ("trial",), lambda lake: lake.experiments.run("trial")),
        Verb("experiment list", (), lambda lake: lake.experiments.list()),
        Verb("experiment show", ("trial",), None),
        Verb("experiment freeze", ("trial", "paper"), lambda lake: lake.experiments.freeze("trial", "paper")),
        Verb("experiment archive", ("trial",), lambda lake: lake.experiments.archive("trial")),
        Verb("quarantine replay", ("--file", LOG), lambda lake: lake.quarantine.replay(file=LOG)),
        Verb("quarantine discard", ("--file", LOG), lambda lake: lake.quarantine.discard(file=LOG)),
        Verb("boundaries retire", (FIELD,), lambda lake: lake.boundaries.retire(FIELD)),
        Verb("maintain", (), Lake.maintain),
    ]
