"""Accuracy over episodes: `plan` checks the data, `run` scores it, `findings` and `export` tell what came out."""
