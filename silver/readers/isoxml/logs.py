"""A task's time logs: what is sound of them, and what is not."""

import struct
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from ...records import Finding, Held, Note, UnreadableError
from .taskdata import TaskData
from .timelog import DAY_MS, Log, decode, run_together

_SAME_START_MS = 5_000


def open_logs(data: TaskData, names: list[str], logs: list[Log]) -> Iterator[Finding]:
    """Add what is sound of each log to `logs`, and say what is not.

    A machine with many columns spreads them over parallel logs. Where one fails the others must stop too, or its last
    widths and rates would be carried through the rest.
    """
    document, read = data.document, []
    broken: list[tuple[str, Log | None, Element | None]] = []
    for name in names:
        binary, template = data.path_of(f"{name}.BIN"), data.path_of(f"{name}.XML")
        if binary is None:
            yield Note(f"{document.name}: a task names the log {name}, which is not there")
        elif not document.files[binary]:
            yield Note(f"{binary} is empty")
        else:
            layout = data.parse(template) if template else None
            log, damage = _decoded(data, binary, layout)
            if log:
                read.append((log, damage))
            elif damage:
                yield Held.unread(document, "DAMAGED_FILE", damage, binary)
            if damage:
                broken.append((binary, log, layout))
    for log, damage in read:
        sound: Log | None = log
        for name, other, layout in broken:
            if sound and other is not log and _goes_with(data, log, name, other, layout):
                shorter = sound.until(int(other.wall_ms[-1])) if other else None
                if shorter is not sound:
                    sound = shorter
                    damage = f"it is read only as far as {PurePosixPath(name).name}, which has its other columns"
        if sound:
            logs.append(sound)
        if damage:
            yield Held.unread(document, "DAMAGED_FILE", damage, log.file)


def _decoded(data: TaskData, binary: str, layout: Element | None) -> tuple[Log | None, str | None]:
    if layout is None:
        return None, f"its template {PurePosixPath(binary).stem.upper()}.XML is missing or damaged"
    if data.lost_device_of(layout):  # Its fixes would be another machine's, and count again beside a sound copy's.
        return None, "the file that describes its device is missing or damaged"
    try:
        return decode(layout, data.document.files[binary], binary)
    except UnreadableError as error:
        return None, f"in its template, {error}"


def _goes_with(data: TaskData, log: Log, binary: str, broken: Log | None, layout: Element | None) -> bool:
    """Whether a broken log holds other columns of the same device. With no template, only its first time is known."""
    if layout is None:
        ms, day = struct.unpack("<IH", data.document.files[binary][:6].ljust(6, b"\0"))
        return abs(day * DAY_MS + ms - int(log.wall_ms[0])) <= _SAME_START_MS
    ours, theirs = {element for _, element in log.logged}, {each.get("C") for each in layout.iter("DLV")}
    devices = ({each.get("A") for each in device.iter("DET")} for device in data.root.iter("DVC"))
    if not any(elements & ours and elements & theirs for elements in devices):
        return False
    if broken:
        return run_together(log, broken)
    columns = {(each.get("A", "").upper().zfill(4), each.get("C")) for each in layout.iter("DLV")}
    return not columns & {(f"{ddi:04X}", element) for ddi, element in log.logged}
