"""The depth-first search, and the code that drives it."""
