"""Where the product's files live."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def bundled(name: str) -> Path:
    """A top-level folder of the project. A wheel carries these inside the package."""
    in_wheel = _PACKAGE / "bundle"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / name


def home() -> Path:
    """The folder for tasks, jobs, trained checkpoints and the cache."""
    if chosen := os.environ.get("FEWSHOT_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("fewshot", appauthor=False)
