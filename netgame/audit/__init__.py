"""Measuring how many true ties an outsider could guess from what is published."""
