"""Runs libam and its peers in alternation, and reports how they compare."""
