"""The settings of sensor measurements and of experiments."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from .models import Strict


class MeasurementRules(Strict):
    ranges: dict[str, tuple[float, float]]
    outlier_window: int = Field(ge=5, le=1_001)
    outlier_fence: PositiveFloat


class ExperimentRules(Strict):
    parallel: int = Field(ge=1, le=64)
    attempts: int = Field(ge=1, le=10)
    back_off_s: NonNegativeFloat
    retention_days: NonNegativeFloat
    driver_rows: PositiveInt
