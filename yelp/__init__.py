"""The paper's Yelp study, on netgame's public API."""
