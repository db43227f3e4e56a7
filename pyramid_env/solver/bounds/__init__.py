"""Relaxations and lower bounds that prove a position lost, and so prune the search."""
