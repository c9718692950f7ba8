"""`fewshot app`."""

import typer

from fewshot.storage.places import bundled


def app(context: typer.Context) -> None:
    """Open the app in a browser. Streamlit's flags, such as --server.port 8600, are passed on."""
    from streamlit.web import cli

    # Streamlit reads our settings from .streamlit/config.toml beside the script. Flags and STREAMLIT_* variables win.
    cli.main(["run", str(bundled("app") / "main.py"), *context.args], prog_name="streamlit")
