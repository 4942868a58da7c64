"""Which ties the actions determine, given side knowledge: Theorems 1 and 2, pair by pair."""
