"""The `fewshot` command. Each subcommand imports what it needs when it runs, so that --help is instant."""

import io
import os
import sys
import warnings

import typer

from fewshot.cli import app, classify, evaluate, export, find, jobs, objects, serve, train
from fewshot.cli.console import complain
from fewshot.encoders.registry import OFFLINE_ENCODER
from fewshot.errors import DownloadError, FewshotError
from fewshot.runtime.memory import collect_less_often

cli = typer.Typer(
    help="Classify images from one example per class, and see why.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.command("app", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(app.app)
cli.command()(classify.classify)
cli.command()(find.find)
cli.command()(serve.serve)
cli.command()(export.export)
cli.command()(objects.objects)
cli.command()(evaluate.evaluate)
cli.command()(train.train)
cli.add_typer(jobs.cli, name="jobs")


def main() -> None:
    collect_less_often()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would redirect in a legacy code page
    warnings.filterwarnings("ignore", module="PIL")  # users can do nothing about a camera's odd metadata
    try:
        try:
            cli(prog_name="fewshot")
        finally:
            sys.stdout.flush()
    except FewshotError as error:
        has_stand_in = isinstance(error, DownloadError) and OFFLINE_ENCODER in str(error)
        complain(f"{error} Pass: --encoder {OFFLINE_ENCODER}" if has_stand_in else error)
        sys.exit(2)
    except OSError as error:  # such as a full disk under stdout
        complain(f"{error.filename or 'The output can’t be written'}: {error.strerror or error}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        sys.exit(2)
