"""An experiment as a target: what it depends on, and how its three tables are made."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from .. import experiment_templates
from ..conf.errors import AcrelakeError
from ..conf.models import validated
from ..conf.settings import Settings
from ..experiment_templates import Run, Template
from ..registry import changes
from ..registry.experiments import Experiment, Selection
from ..registry.freshness import Input, Target, code_fingerprint, fingerprint
from ..storage.store import Store
from ..storage.tables import Among, Table
from .stage import Output, Work, settings_fingerprints

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

LAYERS = ("bronze", "silver", "gold")


def tables_of(experiment: Experiment) -> list[Table]:
    return [Table(f"{experiment.schema_name}.{layer}", f"a row of {experiment.id}'s {layer} table") for layer in LAYERS]


def checked(experiment: Experiment) -> Template:
    """Its template, once the definition is known to suit it."""
    template = experiment_templates.find(experiment.template)
    validated(template.params, experiment.params, f"In the `params` of {experiment.id}")
    if unusable := [key for column, (key, _) in experiment.select.lists.items() if column not in template.source.names]:
        raise AcrelakeError(f"The template {template.name} cannot select by `{unusable[0]}`; take it out of `select`.")
    return template


def target_of(experiment: Experiment, settings: Settings) -> Target:
    template = checked(experiment)
    inputs = [Input(table, _picks(experiment.select, table)) for table in (template.source, *template.consults)]
    fingerprints = {
        "its template": fingerprint(experiment.template),
        "its selection": fingerprint(experiment.select.model_dump()),
        "its params": fingerprint(experiment.params),
        "its template's code": code_fingerprint(template.code),
    } | settings_fingerprints(settings, template.settings)
    return Target(experiment.schema_name, inputs, fingerprints, experiment_id=experiment.id)


def build(experiment: Experiment, work: Work) -> Iterator[Output]:
    """Each table is written before the next is made from it."""
    template, store = checked(experiment), work.store
    consulted = {table.name: _selected(store, table, experiment.select) for table in template.consults}
    run = Run(template.params.model_validate(experiment.params), work.settings, consulted)
    bronze, silver, gold = tables_of(experiment)
    yield Output(bronze, _selected(store, template.source, experiment.select), None)
    yield Output(silver, template.silver(store.frame(bronze), run), None)
    yield Output(gold, template.gold(store.frame(silver), run), None)


def _picks(selection: Selection, table: Table) -> pl.Expr:
    assert table.slices
    return selection.picks(table.slices.by)


def _selected(store: Store, table: Table, selection: Selection) -> DataFrame:
    """The rows of the selected slices. The slices say which files to open."""
    from ..storage.frames import matching

    assert table.slices and table.key
    picked = changes.slices(store, table).filter(_picks(selection, table))
    rows = store.frame(table, Among(table.key, set(picked[table.key]))).where(table.slices.where)
    return matching(rows, picked.select(name for name in Selection.COLUMNS if name in table.slices.by))
