"""Evaluating agents against the solver's bound."""
