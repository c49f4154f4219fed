"""The template interface: an experiment's own Bronze, Silver and Gold, each a pure function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..conf.models import Strict
from ..conf.settings import Settings
from ..storage.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Run:
    """What a step is given besides the rows of the step before."""

    params: Any
    """An instance of the template's `params`."""
    settings: Settings
    tables: Mapping[str, DataFrame]
    """The experiment's selection of each table in the template's `consults`, by name."""


@dataclass(frozen=True)
class Template:
    name: str
    source: Table
    """The experiment's Bronze is its selection of this table."""
    silver: Callable[[DataFrame, Run], DataFrame]
    gold: Callable[[DataFrame, Run], DataFrame]
    code: Sequence[Path]
    """Its source files. Editing one makes its experiments stale."""
    params: type[Strict] = Strict
    consults: Sequence[Table] = ()
    settings: Sequence[str] = ()
    """The sections of the settings that it uses."""
