"""Ties leaked by a published graph model. Training needs the extra `gnn`."""
