"""A seeded farm that knows its true areas. The demo, the tests and the benchmarks share it."""

from .farm import Farm, Faults, simulate_farm

__all__ = ["Farm", "Faults", "simulate_farm"]
