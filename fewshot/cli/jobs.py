"""`fewshot jobs`."""

import signal
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from fewshot.cli.console import complain
from fewshot.storage.tables import aligned

if TYPE_CHECKING:
    from fewshot.jobs.folder import Job

cli = typer.Typer(help="List, watch, stop and resume training jobs.", rich_markup_mode=None)

JobArgument = Annotated[str, typer.Argument(help="A job's id or name.", metavar="JOB")]
FollowOption = Annotated[bool, typer.Option("--follow", "-f", help="Keep printing the log until the job ends.")]


@cli.callback(invoke_without_command=True)
def default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_all()


@cli.command("list")
def list_all() -> None:
    """Print every job, newest first."""
    from fewshot.jobs.folder import list_jobs

    jobs = list_jobs()
    if not jobs:
        print("There are no jobs yet. Start one with `fewshot train`, or on the Train page.", file=sys.stderr)
        return
    rows = [("ID", "NAME", "STATE", "RECIPE", "DEVICES", "DETAILS")]
    for job in jobs:
        settings = job.settings
        rows.append((job.id, settings.name, job.state, settings.recipe, ",".join(settings.devices), job.summary()))
    print(aligned(rows))


@cli.command()
def logs(job: JobArgument, follow: FollowOption = False) -> None:
    """Print a job's log."""
    from fewshot.jobs.folder import find_job

    found = find_job(job)
    if follow:
        watch(found)
    else:
        print(found.folder.read_log(0)[0], end="")


@cli.command()
def stop(job: JobArgument) -> None:
    """Stop a job once it has saved its state."""
    from fewshot.jobs import control
    from fewshot.jobs.folder import find_job

    control.stop(found := find_job(job))
    while (status := found.folder.status()).is_active:
        time.sleep(0.2)
    print(f"The job {found.id} has {status.state}.")


@cli.command()
def resume(job: JobArgument, follow: FollowOption = False) -> None:
    """Queue a stopped or failed job again. It goes on from its last saved state."""
    from fewshot.jobs import control
    from fewshot.jobs.folder import find_job

    found = find_job(job)
    _, offset = found.folder.read_log()
    found = control.resume(found)
    print(f"The job {found.id} is {found.state}.")
    if follow:
        watch(found, offset, owned=True)


@cli.command()
def delete(
    job: JobArgument,
    checkpoint: Annotated[bool, typer.Option(help="Also take its checkpoint off the lists of encoders.")] = False,
) -> None:
    """Delete a job's folder."""
    from fewshot.jobs import control
    from fewshot.jobs.folder import find_job

    control.delete(find_job(job), checkpoint)


def watch(job: "Job", offset: int = 0, owned: bool = False) -> None:
    """Print a job's log until it ends, with status 1 unless it finished. Ctrl-C stops a job that is `owned`."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from fewshot.jobs.folder import Job

    for number in (signal.SIGINT, signal.SIGTERM) if owned else ():
        signal.signal(number, lambda *_: job.folder.stop_request.touch())
    print(f"Job {job.id}, in {job.folder.path}", file=sys.stderr)
    console = Console(stderr=True, soft_wrap=True)
    with Live(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as line:
        while True:
            job = Job.read(job.folder.path)
            text, offset = job.folder.read_log(offset)
            print(text, end="", flush=True)
            if not job.status.is_active:
                break
            line.update(Text(job.summary()))
            time.sleep(0.25)
    if job.status.state != "finished":
        complain(f"{job.summary()} To go on: fewshot jobs resume {job.id}")
        raise typer.Exit(1)
