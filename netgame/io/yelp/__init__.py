"""Yelp's open data set, from the download to a table and a friendship graph."""
