"""The estimator: what it fits to a task, how sure it is, and its files."""
