"""Bytes to trusted rows."""
