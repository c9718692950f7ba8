"""Measurements on real data. Run each from the project's root: python -m benchmarks.NAME DATA."""
