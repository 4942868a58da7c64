"""Jobs of several steps, which join reading, computing and writing."""
