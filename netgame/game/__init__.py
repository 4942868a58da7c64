"""The quadratic network game: its equilibrium, a Nash check, and simulators."""
