"""Spatial layers, each defined by a contract in the settings."""
