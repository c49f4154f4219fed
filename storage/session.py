"""The Spark session: the caller's own, or one started here with Delta and Sedona."""

from __future__ import annotations

import atexit
import hashlib
import logging
import math
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..conf.errors import AcrelakeError
from ..conf.settings import SparkSettings
from .allocators import OF_GLIBC, OF_LIBRARIES
from .jars import cache_folder, ensure_jars
from .java import find_java

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

T = TypeVar("T")

_JOBS_WORTH_ARCHIVING = 6  # About one ingest through to Gold; fewer leave most classes unloaded.

LOCAL = {
    "spark.app.name": "acrelake",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.parameterSubstitution.constantsOnly": "true",  # Delta's parser breaks `args=` without it.
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",  # Listing local files needs no job.
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "4096",
    "spark.sql.codegen.cache.maxEntries": "1000",  # One refresh compiles more than the usual 100 classes.
    "spark.python.sql.dataFrameDebugging.enabled": "false",  # It walks the Python stack for every Column.
    "spark.python.daemon.module": "acrelake.storage.daemon",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",  # Spark already gives each core a task.
    **{f"spark.executorEnv.{name}": value for name, value in (OF_LIBRARIES | OF_GLIBC).items()},
    "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": "2",  # The Delta commit is what publishes a file.
    "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
}


class Session:
    """Starts Spark on first use, so that commands which only read never pay for a JVM."""

    def __init__(self, settings: SparkSettings, log_file: Path, spark: SparkSession | None = None) -> None:
        self._settings, self._given, self.log_file = settings, spark, log_file
        self._starts: dict[str, Future[Any]] = {}

    def warm(self, *, sql: bool = True) -> None:
        """Start Spark in the background. Without `sql` it only runs tasks, and starts in half the time."""
        self._start(self._open_context)
        if sql:
            self._start(self._open)

    @property
    def context(self) -> SparkContext:
        return self._started(self._open_context)

    @property
    def spark(self) -> SparkSession:
        self._started(self._open_context)
        spark = self._started(self._open)
        spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)  # pyright: ignore - the JVM keeps one a thread.
        return spark

    def tasks_for(self, amount: float, per_task: int) -> int:
        """Enough to keep every core busy, and each within bounds."""
        cores = self.context.defaultParallelism
        return cores * max(1, math.ceil(amount / (per_task * cores)))

    def progress(self) -> tuple[int, int]:
        """How many tasks of Spark's running stages are done, and how many they have."""
        start = self._starts.get(self._open_context.__name__)
        if not (start and start.done()) or start.exception():
            return 0, 0
        tracker = self.context.statusTracker()
        stages = [stage for number in tracker.getActiveStageIds() if (stage := tracker.getStageInfo(number))]
        return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)

    def _start(self, opening: Callable[[], T]) -> Future[T]:
        if opening.__name__ not in self._starts:
            self._starts[opening.__name__] = _STARTER.submit(opening)
        return self._starts[opening.__name__]

    def _started(self, opening: Callable[[], T]) -> T:
        try:
            return self._start(opening).result()
        except Exception:
            self._starts.clear()
            raise

    def _open_context(self) -> SparkContext:
        if not find_spec("pyspark"):
            raise AcrelakeError("This needs Spark: install Acrelake with its `spark` extra (`pip install '.[spark]'`).")
        from pyspark import SparkContext

        if spark := self._given or _runtimes():
            return spark.sparkContext
        return SparkContext._active_spark_context or _launch(self._settings, self.log_file)

    def _open(self) -> SparkSession:
        context = self._start(self._open_context).result()
        from pyspark.sql import SparkSession

        os.environ["SCARF_NO_ANALYTICS"] = "true"  # Sedona otherwise reports its use over the network.
        spark = self._given or _runtimes() or SparkSession(context)
        spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
        if spark.conf.get("acrelake.sedona", None) is None:
            # `SedonaContext.create` in Python makes this call, after a job and a second of imports.
            jvm: Any = spark._jvm
            jvm.org.apache.sedona.spark.SedonaContext.create(spark._jsparkSession, "python")
            spark.conf.set("acrelake.sedona", "registered")
        return spark


_STARTER = ThreadPoolExecutor(max_workers=1, thread_name_prefix="spark")


def on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def _runtimes() -> SparkSession | None:
    """The session that a notebook, `spark-submit` or Databricks has made or is ready to make."""
    from pyspark.sql import SparkSession

    hosted = on_databricks() or "PYSPARK_GATEWAY_PORT" in os.environ
    return SparkSession.builder.getOrCreate() if hosted else SparkSession._instantiatedSession


def _launch(settings: SparkSettings, log_file: Path) -> SparkContext:
    import pyspark
    from pyspark.java_gateway import launch_gateway
    from pyspark.logger import PySparkLogger

    java = find_java()
    classpath = os.pathsep.join(map(str, ensure_jars(java)))
    log.info("Starting Spark")
    # An archive of loaded classes saves a third of the start. It holds for one Java and one class path, on which
    # any folder must be empty.
    build = hashlib.sha256(f"{java.build}{classpath}{pyspark.__file__}{pyspark.__version__}".encode()).hexdigest()
    archive = cache_folder() / f"classes-{build[:16]}.jsa"
    draft = None if archive.exists() else archive.with_suffix(f".{os.getpid()}.draft")
    sharing = f'"-XX:ArchiveClassesAtExit={draft}"' if draft else f'"-XX:SharedArchiveFile={archive}"'
    (no_conf := cache_folder() / "empty").mkdir(exist_ok=True)
    os.environ.setdefault("SPARK_CONF_DIR", str(no_conf))
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if settings.master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")

    conf = LOCAL | {
        "spark.master": settings.master,
        "spark.driver.memory": settings.memory,
        "spark.driver.extraClassPath": classpath,
        "spark.executor.extraClassPath": classpath,
        "spark.driver.extraJavaOptions": f"{sharing} -Xlog:disable -XX:+UseParallelGC -XX:TieredStopAtLevel=1"
        " -XX:ReservedCodeCacheSize=256m -XX:+IgnoreUnrecognizedVMOptions -XX:+UseTransparentHugePages",
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
        "spark.sql.warehouse.dir": str(log_file.with_name("warehouse")),
    }
    properties = pyspark.SparkConf(loadDefaults=False).setAll(list((conf | settings.conf).items()))
    log_file.parent.mkdir(parents=True, exist_ok=True)
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):  # They print what is also raised.
        PySparkLogger.getLogger(name).disabled = True
    with log_file.open("a") as noise:
        try:
            gateway: Any = launch_gateway(properties, {"stdout": noise, "stderr": noise})
        except RuntimeError:
            raise AcrelakeError(f"Spark did not start; {log_file} says why.") from None
    context = pyspark.SparkContext(conf=properties, gateway=gateway)
    if draft:
        atexit.register(_keep_archive, context, gateway.proc, draft, archive)
    return context


def _keep_archive(context: SparkContext, jvm: subprocess.Popen[bytes], draft: Path, archive: Path) -> None:
    """The JVM writes its archive as it exits; only a finished one may get the name that others load."""
    jobs = len(context.statusTracker().getJobIdsForGroup()) if context._jsc and _runtimes() else 0
    context.stop()
    if jobs < _JOBS_WORTH_ARCHIVING:
        jvm.kill()
        return
    log.info("Saving Spark's classes for a quicker start (once)")
    assert jvm.stdin is not None
    jvm.stdin.close()
    if jvm.wait() == 0 and draft.exists():
        draft.replace(archive)
    draft.unlink(missing_ok=True)
