"""A job's own process: it waits for the job's devices, runs the trainer, and records how that ended."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from fewshot.jobs.folder import JobFolder, Status, coordinating, list_jobs
from fewshot.training.failures import Failure, explain, explain_exit

CAUSE, ADVICE = "Failed: ", "What to try: "  # how the trainer's last words begin
POLL_SECONDS = 0.25
STOP_SECONDS = 60  # that a trainer has to stop by itself


def supervise(folder: JobFolder) -> None:
    with folder.lock():
        print("ready", flush=True)
        signal.signal(signal.SIGTERM, lambda *_: folder.stop_request.touch())
        status = folder.stored_status()
        try:
            failure = _run(folder) if _wait_for_turn(folder, status) else None
        except Exception as error:
            failure = explain(error)
        folder.reserve.unlink(missing_ok=True)
        for scratch in list(folder.path.rglob(".*.part")):  # left by a trainer that was killed while writing
            scratch.unlink()
        if folder.result.exists():
            folder.uploaded.unlink(missing_ok=True)
            status = replace(status, state="finished")
        elif failure is None or folder.stop_request.exists():
            status = replace(status, state="stopped")
        else:
            status = replace(status, state="failed", cause=failure.cause, advice=failure.advice)
        folder.save_status(status)


def _wait_for_turn(folder: JobFolder, status: Status) -> bool:
    """Until no job that shares a device is running or ahead in the line. False if stopped meanwhile."""
    devices, place = set(folder.settings().devices), (status.queued, folder.path.name)
    while not folder.stop_request.exists():
        with coordinating():
            rivals = [job for job in list_jobs() if job.status.is_active and devices & set(job.settings.devices)]
            if not any(job.status.state == "running" or (job.status.queued, job.id) < place for job in rivals):
                folder.save_status(replace(status, state="running"))
                return True
        time.sleep(4 * POLL_SECONDS)
    return False


def trainer_command(folder: JobFolder) -> list[str]:
    count = len(folder.settings().devices)
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"] * (count > 1)
    return [sys.executable, *torchrun, "-m", "fewshot.jobs.trainer", str(folder.path), str(os.getpid())]


def _run(folder: JobFolder) -> Failure | None:
    said: dict[str, str] = {}
    with subprocess.Popen(trainer_command(folder), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as trainer:
        copier = threading.Thread(target=_keep_log, args=(trainer.stdout, folder.log, said))
        copier.start()
        waited = 0.0
        while trainer.poll() is None:
            time.sleep(POLL_SECONDS)
            waited += POLL_SECONDS * folder.stop_request.exists()
            if waited > STOP_SECONDS:  # our own child, not yet reaped, so its id can't be anyone else's
                (trainer.terminate if waited < 2 * STOP_SECONDS else trainer.kill)()
        copier.join()
    if trainer.returncode == 0:
        return None
    return Failure(said[CAUSE], said.get(ADVICE, "")) if CAUSE in said else explain_exit(trainer.returncode)


def _keep_log(output: IO[bytes], log: Path, said: dict[str, str]) -> None:
    """Append the trainer's lines to the log, and note its first failure even if the disk is full."""
    for line in output:
        with suppress(OSError), log.open("ab") as file:
            file.write(line)
        for start in (CAUSE, ADVICE):
            if line.startswith(start.encode()):
                said.setdefault(start, line.decode(errors="replace").removeprefix(start).strip())


if __name__ == "__main__":
    supervise(JobFolder(Path(sys.argv[1])))
