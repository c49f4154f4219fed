"""The runner: it runs the stale stages, writes their rows and records each attempt, and then the experiments."""

import logging
import time
from collections.abc import Collection, Iterable
from dataclasses import replace

from ..conf.errors import AcrelakeError
from ..conf.settings import Settings
from ..registry import audit, changes, runs
from ..registry.experiments import register, registered
from ..registry.freshness import Freshness, Staleness, Target
from ..storage.store import Store
from . import experiments
from .graph import STAGES
from .orchestrator import Orchestrator
from .progress import Ran, reporting
from .stage import Build, Output, Stage, Work

log = logging.getLogger(__name__)


class Runner:
    """The caller holds the writer's lock."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings

    def refresh(self, *, full: bool = False, only: Collection[str] | None = None, force: bool = False) -> list[Ran]:
        """A stage that fails stops the refresh, since all after it would read old rows. An experiment stops nothing.

        `only` names the experiments to consider, and `force` runs them even if they are fresh.
        """
        refused = self.register_edits(only)
        done = self.run_stages(STAGES, full=full) + self.run_experiments(full=full or force, only=only)
        failures = {(ran.target, ran.error) for ran in done}
        return done + [ran for ran in refused if (ran.target, ran.error) not in failures]

    def run_stages(self, stages: Iterable[Stage], *, full: bool = False) -> list[Ran]:
        targets = [(stage, stage.target(self._settings)) for stage in stages if stage.enabled(self._settings)]
        done, freshness = [], None
        for stage, target in targets:
            freshness = freshness or Freshness(self._store, [each for _, each in targets])
            staleness = freshness.judge(target)
            if full and (staleness.reasons or self._store.has(stage.table)):
                staleness = _rebuilding(staleness)
            if staleness.cut_off and stage.table.slices:
                changes.note(self._store, stage.table, None)
            if staleness.reasons:
                try:
                    done.append(self._run(target, staleness, stage.build))
                except AcrelakeError as error:
                    if not stage.can_wait:
                        raise
                    log.warning("%s", error)
                freshness = None
        return done

    def run_experiments(self, *, full: bool = False, only: Collection[str] | None = None) -> list[Ran]:
        """Those that are stale, or with `full` all; `only` narrows them to some ids."""
        chosen = [each for each in registered(self._store) if only is None or each.experiment.id in only]
        return Orchestrator(self._store, self._settings).run(chosen, even_if_fresh=full)

    def register_edits(self, only: Collection[str] | None = None) -> list[Ran]:
        """An experiment follows its files. While one is wrong, the last good definition stands."""
        edited, refused, code = [], [], experiments.CodeFingerprints()
        for each in registered(self._store):
            try:
                if only is None or each.experiment.id in only:
                    now = each.as_edited()
                    if now != each or experiments.outgrew_its_binding(each, code):
                        edited.append(experiments.bound(self._store, self._settings, now))
            except AcrelakeError as error:
                refused.append(Ran(each.experiment.schema_name, "one of its files changed", 0, runs.cause(error)))
        if edited:
            register(self._store, edited)
        return refused

    def _run(self, target: Target, staleness: Staleness, build: Build) -> Ran:
        reason, started = "; ".join(staleness.reasons), time.monotonic()
        try:
            with reporting(target.name, reason, self._store.session), runs.attempt(self._store, target, staleness):
                for output in build(Work(self._store, self._settings, staleness)):
                    self._write(output)
        except Exception as failure:
            log.debug("%s failed", target.name, exc_info=True)
            cause = runs.cause(failure)
            advice = f"{target.name} failed ({cause}); nothing is lost, and `acrelake refresh` tries again."
            raise AcrelakeError(str(failure) if isinstance(failure, AcrelakeError) else advice) from failure
        return Ran(target.name, reason, time.monotonic() - started)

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
