"""`fewshot app`."""

import os
import tomllib
from collections.abc import Iterator
from typing import Any

import typer

from fewshot.storage.places import bundled


def _flags(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flags(value, f"{prefix}{key}.")
        else:
            yield from ((prefix + key, str(one)) for one in (value if isinstance(value, list) else [value]))


def streamlit_arguments(extra: list[str]) -> list[str]:
    """Streamlit looks for its settings in the working directory, so ours are passed as flags.

    The user's own flags and STREAMLIT_* variables win.
    """
    settings = tomllib.loads((bundled(".streamlit") / "config.toml").read_text(encoding="utf-8"))
    given = {flag.partition("=")[0].removeprefix("--") for flag in extra}
    variables = {name.replace("_", "") for name in os.environ}
    ours = [
        f"--{key}={value}"
        for key, value in _flags(settings)
        if key not in given and f"STREAMLIT{key.replace('.', '').upper()}" not in variables
    ]
    return ["run", str(bundled("app") / "main.py"), *ours, *extra]


def app(context: typer.Context) -> None:
    """Open the app in a browser. Streamlit's flags, such as --server.port 8600, are passed on."""
    from streamlit.web import cli

    cli.main(streamlit_arguments(context.args), prog_name="streamlit")
