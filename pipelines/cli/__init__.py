"""The command line. Results go to stdout; progress and failures go to stderr."""

import logging
import os
import sys

from ...conf.errors import AcrelakeError
from . import boundaries, experiment, main_job, quarantine, upkeep
from .app import app

app.add_typer(main_job.commands)
app.add_typer(upkeep.commands)
app.add_typer(quarantine.commands, name="quarantine")
app.add_typer(boundaries.commands, name="boundaries")
app.add_typer(experiment.commands, name="experiment")


def main() -> None:
    log = logging.getLogger("acrelake")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        app()
    except (AcrelakeError, OSError) as error:
        log.debug("Traceback:", exc_info=True)
        print(
            error if isinstance(error, AcrelakeError) else f"{error.strerror or error}: {error.filename or os.curdir}.",
            file=sys.stderr,
        )
        sys.exit(1)
