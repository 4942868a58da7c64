"""Releases with a stated guarantee: mechanisms, noise, cards and the budget ledger."""
