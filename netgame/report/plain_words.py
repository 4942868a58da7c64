"""What each estimator looks at, for a reader who knows none of them."""

_METHODS = {
    "activity": "How active the two users are, and nothing else",
    "shared": "The number of items that both have",
    "adamic-adar": "Shared items, rare ones counting more",
    "resource": "Shared items, rare ones counting much more",
    "tfidf": "Shared rare items, relative to each user's total",
    "correlation": "Values that rise and fall together",
    "spearman": "Items ranked in the same order",
    "cosine": "Similar values on the same items",
    "partial": "Correlation that other users do not explain",
    "glasso": "The few links that explain the correlations",
    "smooth": "A network in which neighbours differ little",
    "hnl": "A model of influence between friends with similar tastes",
    "independent": "A model of influence between friends with unrelated tastes",
    "ensemble": "Several clues combined",
    "informed": "Trained on the known ties",
    "released ties": "The published ties, taken at face value",
}


def describe_method(name: str) -> str:
    """A few words on one of netgame's estimators; nothing for a user's own."""
    if name.startswith("noise-aware"):
        return "Tries to undo the protection first"
    if name.endswith((", reversed", ", substitutes")):
        return "For friends who act unalike"
    return _METHODS.get(name, "")
