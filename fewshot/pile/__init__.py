"""Sorting a pile of photos that has no classes yet: its groups, what to ask next, and when to stop."""
