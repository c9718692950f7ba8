"""One trainer for `fewshot train`, the Train page and torchrun. `run.train` is the way in.

`recipes`, `settings`, `classes` and `record` load no torch. Nothing here needs the app's libraries.
"""
