"""`fewshot serve`."""

import os
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fewshot.cli.console import Skipped, complain
from fewshot.cli.find import ThresholdChoice, fitted_finder
from fewshot.cli.support import (
    CatchChoice,
    ClassesChoice,
    CodePageChoice,
    EncoderChoice,
    GoodChoice,
    KeepChoice,
    KeepGoodChoice,
    LearningChoice,
    MetricChoice,
    NamesChoice,
    Support,
    TopMChoice,
    fitted,
)
from fewshot.errors import InputError
from fewshot.finder import SUFFIX as FINDER_SUFFIX

if TYPE_CHECKING:
    from fewshot.classifier.model import Model
    from fewshot.finder.finder import Finder

_FIND = f"Find things as `fewshot find` does, with its kinds of SUPPORT. A {FINDER_SUFFIX} file implies this."
_HOST = "The address to listen on. Beyond loopback it needs FEWSHOT_TOKEN, which clients send as a bearer token."


def serve(
    support: Support,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help=_HOST)] = "127.0.0.1",
    allowed_host: Annotated[list[str] | None, typer.Option(help="A name that clients reach it by. Repeatable.")] = None,
    encoder: EncoderChoice = None,
    metric: MetricChoice = None,
    keep: KeepChoice = None,
    top_m: TopMChoice = None,
    names: NamesChoice = None,
    learning: LearningChoice = None,
    good: GoodChoice = None,
    catch: CatchChoice = None,
    keep_good: KeepGoodChoice = None,
    classes: ClassesChoice = None,
    code_page: CodePageChoice = None,
    find: Annotated[bool, typer.Option("--find", help=_FIND)] = False,
    threshold: ThresholdChoice = None,
) -> None:
    """Answer POST /classify or /find over HTTP. Each photo is answered on its own. /docs describes the routes."""
    from fewshot.service.guard import LOOPBACK

    token, hosts = os.environ.get("FEWSHOT_TOKEN"), [*LOOPBACK, host, *(allowed_host or ())]
    if not token and not set(hosts) <= set(LOOPBACK):
        raise InputError("Beyond this machine the service needs a token. Set FEWSHOT_TOKEN to a long random text.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Can't listen on {host}, port {port}: {os.strerror(error.errno or 0)}. See --port."
        ) from error
    with listener:
        options: dict[str, Any] = {"metric": metric, "keep": keep, "top_m": top_m, "use_names": names}
        options |= {"learning": learning, "good": good, "catch": catch, "keep_good": keep_good}
        model: Model | Finder
        if find or support.suffix == FINDER_SUFFIX:
            if any(value is not None for value in (classes, *options.values())):
                raise InputError("Of the options for the model, a finder takes only --encoder and --threshold.")
            model = fitted_finder(support, Skipped(), encoder=encoder, threshold=threshold)
        elif threshold is not None:
            raise InputError("--threshold is for --find. A classifier's is set by --keep.")
        else:
            model = fitted(support, Skipped(), classes, code_page, encoder=encoder, refine=False, **options)

        import uvicorn

        from fewshot.service.routes import make_service

        config = uvicorn.Config(make_service(model, hosts, token), log_level="warning", timeout_graceful_shutdown=120)
        complain(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/docs. Ctrl-C stops it.")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
