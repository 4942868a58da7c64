"""The labelled types, errors and helpers that every other layer builds on."""
