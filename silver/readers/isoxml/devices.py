"""A device's tree of elements (`DVC`, `DET`), and what each reported during a log."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from .taskdata import number
from .timelog import Log

Series = NDArray[np.float64]

SECTION, CONNECTOR, ANTENNA = "4", "6", "7"
_DEEPEST = 32


@dataclass(eq=False)
class Part:
    """A device element."""

    id: str
    type: str
    log: Log
    properties: dict[int, float]
    declared: set[int]
    """The DDIs that it can log."""
    parent: "Part | None" = None
    children: list["Part"] = field(default_factory=list)

    def logs(self, *ddis: int) -> bool:
        return any(len(self.log.logged.get((ddi, self.id), ((),))[0]) for ddi in ddis)

    def has(self, *ddis: int) -> bool:
        return self.logs(*ddis) or any(ddi in self.properties for ddi in ddis)

    def packs(self, *ddis: int) -> bool:
        """As `logs`, for packed states. All ones says that no section is installed."""
        return any(self.logs(ddi) and (self.log.logged[ddi, self.id][1] != -1).any() for ddi in ddis)

    def gives(self, *ddis: int) -> bool:
        """As `has`, but a fixed 0 is a setting that was never made."""
        return self.logs(*ddis) or any(self.properties.get(ddi) for ddi in ddis)

    def value(self, *ddis: int) -> Series:
        """At each record, the first of these DDIs that is logged or fixed, a fixed 0 coming last; else NaN."""
        known = np.full(len(self.log.wall_ms), np.nan)
        for ddi in ddis:
            if self.logs(ddi):
                known = np.where(np.isnan(known), self.log.series((ddi, self.id)), known)
            known = np.where(np.isnan(known), self.properties.get(ddi) or np.nan, known)
        return np.nan_to_num(known) if 0 in map(self.properties.get, ddis) else known

    def upward(self) -> Iterator["Part"]:
        """Itself, then its ancestors."""
        part: Part | None = self
        while part:
            yield part
            part = part.parent

    def downward(self) -> Iterator["Part"]:
        """Itself and its descendants, in the order of the file."""
        yield self
        for child in self.children:
            yield from child.downward()

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.upward())


def device_tree(device: Element, log: Log) -> Part:
    """The root of a device's elements. An element whose parent is missing hangs from the root."""
    objects = {each.get("A"): each for each in device if each.tag in ("DPD", "DPT")}
    elements = device.findall("DET")
    parts = {}
    for element in elements:
        own = [objects[key] for each in element.findall("DOR") if (key := each.get("A")) in objects]
        properties = {
            number(each, "B", 16): number(each, "C") if each.get("C") else np.nan for each in own if each.tag == "DPT"
        }
        declared = {number(each, "B", 16) for each in own if each.tag == "DPD"}
        parts[element.get("B")] = Part(element.get("A", ""), element.get("C", ""), log, properties, declared)
    root = next(
        (parts[each.get("B")] for each in elements if each.get("F") not in parts), Part("", "1", log, {}, set())
    )
    for element in elements:
        part = parts[element.get("B")]
        parent = parts.get(element.get("F"), root)
        if part is not root and part.parent is None:
            part.parent = root if part in parent.upward() or parent.depth > _DEEPEST else parent
            part.parent.children.append(part)
    return root
