"""What an operation applied and harvested. Means are by ground, so that standing still weighs nothing."""

from itertools import chain

from pyspark.sql import Column
from pyspark.sql import functions as F

from ..conf.crops import crop_named, crops, letters
from ..conf.settings import OperationRules
from .stretches import SUMS
from .tables import ACRE_M2

_HECTARE_M2 = 10_000
_PER_AREA = r"(?i)^(.+?)\s*(?:/|per)\s*(ha|hectare|ac|acre)$"
TOTALS = (*SUMS, "applied", "weighed")


def over_ground() -> dict[str, Column]:
    """A swath's sums, times its width. Without one it still counts towards a mean, but towards no total."""
    width = F.col("width_m")
    totals = {
        "applied": F.when(F.col("rated_m") > 0, F.col("rate_by_m") * width),
        "weighed": F.when(F.col("weighed_m") > 0, F.col("yield_by_m") * width),
    }
    return totals | {name: F.col(name) * F.coalesce(width, F.lit(1.0)) for name in SUMS}


def labels() -> list[Column]:
    unit = F.when(F.col("rated_m") > 0, F.coalesce("rate_unit", F.lit("")))
    return [F.collect_set(unit).alias("rate_units"), F.collect_set("tank_mix").alias("tank_mixes")]


def applied() -> list[Column]:
    alike = F.size("rate_units") == 1
    unit = F.when(alike, F.nullif(F.get("rate_units", 0), F.lit("")))
    amount, per = (F.nullif(F.regexp_extract(unit, _PER_AREA, group), F.lit("")) for group in (1, 2))
    area_m2 = F.when(F.lower(per).startswith("h"), _HECTARE_M2).when(per.isNotNull(), ACRE_M2)
    products = F.array_distinct(F.flatten(F.transform("tank_mixes", lambda mix: F.from_json(mix, "array<string>"))))
    return [
        F.when(alike, F.try_divide("rate_by_m", "rated_m")).alias("mean_rate"),
        F.when(F.size("rate_units") > 1, "mixed").otherwise(unit).alias("rate_unit"),
        (F.col("applied") / area_m2).alias("total_applied"),
        amount.alias("total_unit"),
        F.when(F.size("tank_mixes") > 0, products).alias("tank_mix"),
    ]


def harvested(rules: OperationRules) -> list[Column]:
    standards = {name: crop.moisture_pct for name, crop in crops().items()}
    for name, percent in rules.moisture_basis_pct.items():
        spellings = [spelling for spelling, crop in crops().items() if crop == crop_named(name)]
        standards |= dict.fromkeys([letters(name), *spellings], percent)
    moisture = F.try_divide("moisture_by_m", "sampled_by_m")
    basis = F.when(moisture.isNotNull(), _of_crop(standards))
    wet = F.coalesce(F.try_divide("clean_yield_by_m", "clean_m"), F.try_divide("yield_by_m", "weighed_m"))
    mean = wet * F.coalesce((100 - moisture) / (100 - basis), F.lit(1.0))
    named = F.concat(F.regexp_replace(basis.cast("string"), r"\.0$", ""), F.lit(" % moisture"))
    bushel_kg = _of_crop({name: crop.bushel_kg for name, crop in crops().items()})
    return [
        mean.alias("yield_kg_ha"),
        (mean * ACRE_M2 / _HECTARE_M2 / bushel_kg).alias("yield_bu_ac"),
        F.when(wet.isNotNull(), F.coalesce(named, F.lit("as harvested"))).alias("yield_basis"),
        basis.alias("moisture_basis_pct"),
        moisture.alias("moisture_pct"),
        (F.col("weighed") / _HECTARE_M2).alias("wet_mass_kg"),
        F.try_divide("clean_m", "weighed_m").alias("clean_share"),
    ]


def _of_crop(facts: dict[str, float]) -> Column:
    # One expression, since each literal would cost a call to the JVM. The keys are only letters.
    pairs = ", ".join(chain.from_iterable((f"'{name}'", f"{float(value)!r}D") for name, value in facts.items()))
    return F.expr(f"try_element_at(map({pairs}), regexp_replace(lower(crop), '[^a-z]', ''))")
