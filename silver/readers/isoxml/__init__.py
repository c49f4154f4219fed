"""ISOXML (ISO 11783-10): a terminal's fields and its time logs."""

from collections.abc import Iterator

from ...records import Document, Finding, Held, Note, Reader, Records
from .partfields import partfields
from .taskdata import TaskData
from .tasks import fixes_of
from .timelog import Log, decode, side_by_side


def _read(document: Document) -> Iterator[Finding]:
    data = TaskData(document)
    yield from data.problems
    yield from partfields(data)
    if document.flags.kind == "boundary":
        return
    record, used = 1, set()
    for task in data.root.iter("TSK"):
        logs: list[Log] = []
        for name in [each.get("A", "").upper() for each in task.iter("TLG")]:
            if name not in used:
                used.add(name)
                yield from _open_log(data, name, logs)
        for log in side_by_side(logs):
            yield Records("telemetry", fixes_of(log, task, data, record), log.file)
            record += len(log.wall_ms)
    if orphans := sorted(data.log_names - used):
        yield Note(f"{document.name}: {', '.join(orphans)} belong to no task, and were not read")


def _open_log(data: TaskData, name: str, logs: list[Log]) -> Iterator[Finding]:
    """Add what is sound of a log to `logs`, and say what is not."""
    document, binary, template = data.document, data.path_of(f"{name}.BIN"), data.path_of(f"{name}.XML")
    if binary is None:
        yield Note(f"{document.name}: a task names the log {name}, which is not there")
    elif not document.files[binary]:
        yield Note(f"{binary} is empty")
    elif template is None or (layout := data.parse(template)) is None:
        yield Held.unread(document, "DAMAGED_FILE", f"its template {name}.XML is missing or damaged", binary)
    else:
        log, damage = decode(layout, document.files[binary], binary)
        if log:
            logs.append(log)
        if damage:
            yield Held.unread(document, "DAMAGED_FILE", damage, binary)


def _recognises(name: str, head: bytes) -> bool:
    return b"<ISO11783_TaskData" in head.replace(b"\0", b"") or name.lower().endswith("taskdata.xml")


READER = Reader(("isoxml", "telemetry", "boundary"), _recognises, _read)
