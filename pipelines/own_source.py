"""Which of Acrelake's own files decide a result. Imports are followed as text, so nothing is imported."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent.parent

# Not storage, the runner or the ledger: a change there must not rebuild every lake.
_DECIDING = re.compile(
    r"silver/|gold/|experiment_templates/|pipelines/(stages/|regrouping)|registry/(boundaries|experiments|ground)"
    r"|conf/(crops|mappings|units)|storage/packing"
)
_DATA = {"crops": "crops.yml", "units": "units.yml", "mappings": "vendors/*.yml"}
_IMPORT = re.compile(r"^\s*from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def reached_from(files: Iterable[Path]) -> set[Path]:
    found, waiting = set(), list(files)
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _needs(file) if file.suffix == ".py" and file.is_relative_to(PACKAGE) else ()
    return found


@cache
def _needs(file: Path) -> list[Path]:
    needed = list(file.parent.glob(_DATA[file.stem])) if file.parent.name == "conf" else []
    for dots, module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        base = file.parents[len(dots) - 1].joinpath(*module.split("."))
        if base.is_dir():
            needed += [_source(base / name) or base / "__init__.py" for name in re.findall(r"(\w+)(?: as \w+)?", names)]
        else:
            needed.append(base.with_suffix(".py"))
    return [each for each in needed if each.suffix != ".py" or _DECIDING.match(each.relative_to(PACKAGE).as_posix())]


def _source(module: Path) -> Path | None:
    return next((file for file in (module.with_suffix(".py"), module / "__init__.py") if file.is_file()), None)
