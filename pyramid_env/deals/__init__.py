"""Deals: the shuffle, and the parser of deals and positions."""
