"""A task, its history, its store and its file. Loads no torch."""
