"""The process that a supervisor starts, directly or through torchrun: FOLDER SUPERVISOR_PID."""

import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from fewshot.errors import FewshotError
from fewshot.jobs.supervisor import ADVICE, CAUSE, POLL_SECONDS
from fewshot.runtime.memory import collect_less_often
from fewshot.training.failures import explain
from fewshot.training.record import RunFolder, Stopped


def _end_with(supervisor: int) -> None:
    """A trainer without its supervisor would hold a device that the queue believes is free."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(supervisor)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    os._exit(1)


def main(folder: RunFolder, supervisor: int) -> None:
    collect_less_often()
    threading.Thread(target=_end_with, args=(supervisor,), daemon=True).start()
    try:
        from fewshot.training.run import train

        train(folder)
    except Stopped:
        print("Stopped.", flush=True)
    except Exception as error:
        if not isinstance(error, FewshotError):
            traceback.print_exc()
        cause, advice = explain(error)
        print(f"{CAUSE}{cause}\n{ADVICE}{advice}", flush=True)
        sys.exit(1)


if __name__ == "__main__":
    main(RunFolder(Path(sys.argv[1])), int(sys.argv[2]))
