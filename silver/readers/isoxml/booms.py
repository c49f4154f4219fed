"""From a device's work states, widths and offsets to the ground that it was working at each record."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .devices import ANTENNA, CONNECTOR, SECTION, Part, Series
from .timelog import Log

ACTUAL_WIDTH, MAXIMUM_WIDTH, OFFSET_RIGHT, WORK_STATE = 67, 70, 135, 141
WIDTHS = (ACTUAL_WIDTH, MAXIMUM_WIDTH, 66, 68)  # Then the setpoint and the default.
SECTION_STATES = range(161, 177)  # 16 sections each, two bits a section, the leftmost lowest.
STATES = (WORK_STATE, *SECTION_STATES)
_ON, _NOT_INSTALLED = 1, 3
_TOUCHING_MM = 50


@dataclass(frozen=True)
class Boom:
    """One working width of a device, such as a planter's seed boom or its fertiliser boom."""

    part: Part
    working: NDArray[np.bool_]
    width_m: Series
    spans_m: pl.Series


def booms(root: Part) -> list[Boom]:
    """In the order of the file. A device that gives no width has one, of unknown width."""
    parts = list(root.downward())
    sections: dict[Part, list[Part]] = {}
    for part in parts:
        above = list(part.upward())[1:]
        if part.type == SECTION and above and not any(each.type == SECTION for each in above):
            sections.setdefault(next((each for each in above if each.packs(*SECTION_STATES)), above[0]), []).append(
                part
            )
    measured = {
        boom: own
        for boom, own in sections.items()
        if all(each.has(*WIDTHS) for each in own) and any(each.gives(*WIDTHS) for each in own)
    }
    if not measured:
        wide = [part for part in parts if part.gives(*WIDTHS)]
        wide = [part for part in wide if part.logs(ACTUAL_WIDTH)] or wide
        top = [part for part in wide if part.depth == min(each.depth for each in wide)] or [root]
        return [_whole(top[0], root) if len(top) == 1 else _of_sections(top[0].parent or root, top, root)]
    if len(measured) > 1 and _lie_apart(list(measured.values())):  # Booms side by side are parts of one.
        shared = next(part for part in next(iter(measured)).upward() if all(part in each.upward() for each in measured))
        return [_of_sections(shared, [each for own in measured.values() for each in own], root)]
    return [_of_sections(boom, own, root) for boom, own in measured.items()]


def _is_on(part: Part) -> NDArray[np.bool_]:
    """Whether it and all above it are at work. A state that is not reported, or not installed, does not object."""
    on = np.ones(len(part.log.wall_ms), dtype=bool)
    for each in part.upward():
        if each.logs(WORK_STATE):
            on &= np.isin(each.value(WORK_STATE) % 4, (_ON, _NOT_INSTALLED))
    return on


def _has_started(root: Part) -> bool:
    """A device that can report its work state, and in this log reports nothing of its work, was not working."""
    parts = list(root.downward())
    return any(part.logs(*STATES, ACTUAL_WIDTH) for part in parts) or not any(
        part.declared & {*STATES} for part in parts
    )


def _packed_states(boom: Part, count: int) -> NDArray[np.int64]:
    """A column for each of a boom's first sections; not installed until reported."""
    words = [np.nan_to_num(boom.value(ddi), nan=-1).astype(np.int64) for ddi in SECTION_STATES[: -(-count // 16)]]
    return np.column_stack([words[index // 16] >> 2 * (index % 16) & 3 for index in range(min(count, 256))])


def sections_seen(log: Log, earlier: Mapping[str, int]) -> dict[str, int]:
    """For `Log.sections_seen`. Later logs do not count, so that a longer export gives the same widths."""
    seen = dict(earlier)
    for (ddi, element), (_, values) in log.logged.items():
        if ddi in SECTION_STATES:
            on = np.flatnonzero((np.unique(values)[:, None] >> np.arange(0, 32, 2) & 3 == _ON).any(axis=0))
            last = 16 * SECTION_STATES.index(ddi) + int(on[-1]) + 1 if len(on) else 0
            seen[element] = max(seen.get(element, 0), last)
    return seen


def _unmeasured_states(boom: Part) -> NDArray[np.int64] | None:
    """A column for each section of a boom that gives only its whole width."""
    sections = [part for part in boom.downward() if part.type == SECTION and not part.children]
    if packer := next((part for part in (*boom.upward(), *boom.downward()) if part.packs(*SECTION_STATES)), None):
        seen = packer.log.sections_seen.get(packer.id, 0)
        words = max(place + 1 for place, ddi in enumerate(SECTION_STATES) if packer.logs(ddi))
        states = _packed_states(packer, max(16 * words, seen, len(sections)))
        # Sections that there must be, in a word that has not been logged, are off.
        known = states[:, : len(sections) if len(sections) > 1 else seen]
        for word in range(0, known.shape[1], 16):
            known[np.isnan(packer.value(SECTION_STATES[word // 16])), word : word + 16] = 0
        if len(sections) > 1:
            return known
        # Some devices pad with "off" where they should say "not installed".
        return known if seen and states[-1, 16 * words - 1] != _NOT_INSTALLED else states
    if sections and all(each.logs(WORK_STATE) for each in sections):
        return np.column_stack([_is_on(each) for each in sections]).astype(np.int64)
    return None


def _whole(boom: Part, root: Part) -> Boom:
    width = boom.value(*WIDTHS) if boom.gives(*WIDTHS) else boom.value()
    working = _is_on(boom) & _has_started(root)
    reporting = [part for part in root.downward() if part.logs(WORK_STATE)]
    if reporting and not any(part in reporting for part in boom.upward()):
        working &= np.any([_is_on(part) for part in reporting], axis=0)
    if (states := _unmeasured_states(boom)) is not None:
        on, installed = (states == _ON).sum(axis=1), (states != _NOT_INSTALLED).sum(axis=1)
        working &= on > 0
        # Some devices log an actual width, and leave it at the whole boom's when sections shut.
        whole = width >= np.fmax(np.fmax.accumulate(width), boom.value(MAXIMUM_WIDTH))
        shut = (on < np.maximum.accumulate(on)) | (boom.value(MAXIMUM_WIDTH) > 0)
        # The sections have no widths, so they are taken to be equal.
        width = np.where((whole & shut) | (not boom.logs(ACTUAL_WIDTH)), width * on / installed.clip(min=1), width)
    offset = np.nan_to_num(boom.value(OFFSET_RIGHT)) - _antenna_offset(root)
    return _swept(boom, working[:, None], width[:, None], offset[:, None], np.full(len(width), np.nan))


def _of_sections(boom: Part, sections: list[Part], root: Part) -> Boom:
    placed = all(each.has(OFFSET_RIGHT) for each in sections) and not _offsets_are_unset(boom, sections)
    sections = sorted(sections, key=_usual_offset) if placed else sections
    on = np.column_stack([_is_on(each) for each in sections]) & _has_started(root)
    packers = [next((part for part in each.upward() if part.packs(*SECTION_STATES)), None) for each in sections]
    for packer in {each for each in packers if each}:
        own = [index for index, each in enumerate(packers) if each is packer][:256]
        on[:, own] &= _packed_states(packer, len(own)) == _ON
    widths = np.column_stack([each.value(*WIDTHS) for each in sections])
    if placed or sections[0].type != SECTION:
        offsets = np.nan_to_num(np.column_stack([each.value(OFFSET_RIGHT) for each in sections]))
    else:
        full = np.nan_to_num(np.fmax.accumulate(widths))
        offsets = full.cumsum(axis=1) - full / 2 - full.sum(axis=1, keepdims=True) / 2
    total = next((part.value(ACTUAL_WIDTH) for part in boom.upward() if part.logs(ACTUAL_WIDTH)), boom.value())
    if (total > 0).any():  # Else the device does not keep it up.
        on &= (total != 0)[:, None]
    return _swept(boom, on, widths, offsets - _antenna_offset(root)[:, None], total)


def _offsets_are_unset(boom: Part, sections: list[Part]) -> bool:
    """Sections that are all at 0 lie side by side, unless their boom is too narrow for that."""
    if any(map(_usual_offset, sections)):
        return False
    whole = next((_widest(part) for part in boom.upward() if _widest(part)), np.inf)
    return sum(map(_widest, sections)) < whole + min(map(_widest, sections)) / 2 + _TOUCHING_MM


def _widest(part: Part) -> float:
    return float(np.nan_to_num(part.value(MAXIMUM_WIDTH, *WIDTHS)).max())


def _usual_offset(part: Part) -> float:
    return float(np.nan_to_num(part.value(OFFSET_RIGHT))[-1])


def _lie_apart(groups: list[list[Part]]) -> bool:
    extents = sorted(
        (min(offsets), max(offsets)) for offsets in ([_usual_offset(each) for each in own] for own in groups)
    )
    return all(left[1] < right[0] for left, right in pairwise(extents))


def _antenna_offset(root: Part) -> Series:
    """Offsets run from the device's own origin; its antenna, or else its hitch, is what follows the logged track."""
    for kind in (ANTENNA, CONNECTOR):
        if part := next((each for each in root.downward() if each.type == kind and each.has(OFFSET_RIGHT)), None):
            return np.nan_to_num(part.value(OFFSET_RIGHT))
    return np.zeros(len(root.log.wall_ms))


def _swept(boom: Part, on: NDArray[np.bool_], widths: Series, offsets: Series, total: Series) -> Boom:
    """Each argument has a row for each record, and all but `total` a column for each section."""
    working = (on & ~(widths <= 0)).sum(axis=1) > 0
    active = np.where(on & (widths > 0), widths, 0)
    state = np.column_stack([active, np.where(active > 0, offsets, 0), np.nan_to_num(total)])
    changed = np.concatenate([[True], (state[1:] != state[:-1]).any(axis=1)])
    shapes = [_spans(tuple(row)) for row in state[changed].tolist()]
    which = changed.cumsum() - 1
    width_m = np.array([width for width, _ in shapes])[which]
    return Boom(boom, working, width_m, pl.Series([spans for _, spans in shapes], dtype=pl.List(pl.Float64))[which])


@lru_cache(maxsize=4096)
def _spans(state: tuple[float, ...]) -> tuple[float, list[float] | None]:
    """The width at work, and the edges of its runs unless it is one run about the antenna. From millimetres.

    The width is the sections' or the parent's, never both: the parent's where it is less, as when sections overlap.
    """
    count, total = len(state) // 2, state[-1]
    sections = [(offset - w / 2, offset + w / 2) for w, offset in zip(state[:count], state[count:-1], strict=True) if w]
    runs: list[list[float]] = []
    for left, right in sorted(sections):
        if runs and left <= runs[-1][1] + _TOUCHING_MM:
            runs[-1][1] = max(right, runs[-1][1])
        else:
            runs.append([left, right])
    if not runs:
        return np.nan, None
    spanned = sum(right - left for left, right in runs)
    width = min(spanned, sum(state[:count]), total if total > 0 else np.inf)
    edges = [(left + right + side * (right - left) * width / spanned) / 2 for left, right in runs for side in (-1, 1)]
    centred = len(runs) == 1 and abs(sum(edges)) <= _TOUCHING_MM
    return round(width) / 1000, None if centred else [round(edge) / 1000 for edge in edges]
