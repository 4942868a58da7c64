"""Which ties the actions determine, given side knowledge. Start at `theorems`.

theorems           the paper's verdict: coverage and rank
null_space         the rank and the solutions of the paper's reduced system
recover            the determined weights' values
open_pairs         the equations that rank leaves, and proofs from G ≥ 0

censored           the verdict if an absent cell only means "not enough to act"
censored_system    its equations and inequalities, as a sparse matrix
elimination        which unknowns those fix
censored_recovery  the determined weights' values
polytope           ranges and graphs from what is left

precision          how exact a table's values are
pairs              each pair's status, and its counts, whichever equations decide it
cone               what G ≥ 0 fixes in a small system
programs           linear programs over the weights that fit
nonnegative        the weights and ranges that G ≥ 0 gives
witness            two games that cannot be told apart
expose             the fewest users whose benefits determine some users' ties
protect            the least to withhold so that none of them is determined
search             smallest sets, with a lower bound, for those two
withheld           a list of withheld cells
files              all of that from files, for the command
"""
