"""The one model of a task's names, examples and unlabelled photos. docs/learner.md has its formulas."""
