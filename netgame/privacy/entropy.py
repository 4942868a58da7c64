"""Random bits from the operating system. There is no seed or state to reuse."""
