"""Small tables that users keep in a spreadsheet. A new one is one `Reference` in this list."""

from .herd import ANIMALS, ASSIGNMENTS, LOCATIONS

REFERENCES = (ASSIGNMENTS, ANIMALS, LOCATIONS)
"""The first whose header fits reads a file."""
