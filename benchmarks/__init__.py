"""Side-by-side speed, memory and quality measurements."""
