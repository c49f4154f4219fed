"""The runner: the one place that judges what is stale, runs it, writes its rows and records the attempt."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from ..conf.errors import AcrelakeError
from ..conf.settings import Settings
from ..registry import audit, changes, runs
from ..registry.experiments import Registration, register, registered
from ..registry.freshness import Freshness, Staleness, Target
from ..storage.store import Store
from . import experiments
from .graph import STAGES
from .progress import reporting
from .stage import Build, Output, Stage, Work

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ran:
    target: str
    reason: str
    seconds: float
    error: str | None = None


class Runner:
    """The caller holds the writer's lock."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings

    def refresh(self, *, full: bool = False) -> list[Ran]:
        """A stage that fails stops the refresh, since all after it would read old rows. An experiment stops nothing."""
        refused = self._register_edits()
        return self.run_stages(STAGES, full=full) + self.run_experiments(full=full) + refused

    def run_stages(self, stages: Iterable[Stage], *, full: bool = False) -> list[Ran]:
        targets = [(stage, stage.target(self._settings)) for stage in stages]
        done, freshness = [], None
        for stage, target in targets:
            freshness = freshness or Freshness(self._store, [each for _, each in targets])
            staleness = freshness.judge(target)
            if full and (staleness.reasons or self._store.has(stage.table)):
                staleness = _rebuilding(staleness)
            if staleness.reasons:
                done.append(self._run(target, staleness, stage.build))
                freshness = None
        return done

    def run_experiments(self, *, full: bool = False) -> list[Ran]:
        done, targets = [], []
        for each in registered(self._store):
            try:
                targets.append((each.experiment, experiments.target_of(each.experiment, self._settings)))
            except AcrelakeError as error:
                done.append(Ran(each.experiment.schema_name, "it cannot be run", 0, runs.cause(error)))
        freshness = Freshness(self._store, [target for _, target in targets])
        for experiment, target in targets:
            staleness = _rebuilding(freshness.judge(target)) if full else freshness.judge(target)
            if staleness.reasons:
                done.append(self._run(target, staleness, partial(experiments.build, experiment)))
        return done

    def _register_edits(self) -> list[Ran]:
        """An experiment follows its file. While that is wrong, the last good definition stands."""
        refused = []
        for each in registered(self._store):
            try:
                if edited := each.edited():
                    experiments.checked(edited)
                    register(self._store, Registration(edited, each.file))
            except AcrelakeError as error:
                refused.append(Ran(each.experiment.schema_name, "its file changed", 0, runs.cause(error)))
        return refused

    def _run(self, target: Target, staleness: Staleness, build: Build) -> Ran:
        reason, started, error = "; ".join(staleness.reasons), time.monotonic(), None
        try:
            with reporting(target.name, reason, self._store.session), runs.attempt(self._store, target, staleness):
                for output in build(Work(self._store, self._settings, staleness)):
                    self._write(output)
        except Exception as failure:
            log.debug("%s failed", target.name, exc_info=True)
            error = runs.cause(failure)
            if target.experiment_id is None:
                advice = f"{target.name} failed ({error}); nothing is lost, and `acrelake refresh` tries again."
                raise AcrelakeError(str(failure) if isinstance(failure, AcrelakeError) else advice) from failure
        return Ran(target.name, reason, time.monotonic() - started, error)

    def _write(self, output: Output) -> None:
        written = output.written or output.scope
        if written is not None and not written.values:
            return
        self._store.replace(output.table, output.rows, output.scope)
        if output.table.slices:
            changes.note(self._store, output.table, written)
        if output.entry:
            audit.record(self._store, *output.entry)


def _rebuilding(staleness: Staleness) -> Staleness:
    return replace(staleness, reasons=["a full refresh was asked for"], rebuild=True)
