"""Acrelake: a lakehouse for farm telemetry."""

from .conf.errors import AcrelakeError
from .pipelines.lake import Lake

__all__ = ["AcrelakeError", "Lake"]
