"""A seeded farm that knows its true areas, and a herd that knows its ills. The demo, tests and benchmarks use them."""

from .farm import Farm, Faults, simulate_farm
from .herd import Herd, simulate_herd

__all__ = ["Farm", "Faults", "Herd", "simulate_farm", "simulate_herd"]
