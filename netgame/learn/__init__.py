"""Estimators that rank pairs of users by how likely they are tied, from behaviour alone."""
