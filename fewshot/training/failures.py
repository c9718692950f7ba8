"""Why a run failed, and what to try, in the user's terms. Loads no torch."""

import errno
import signal
from typing import NamedTuple

from fewshot.errors import DownloadError, FewshotError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LESS_MEMORY = "Close other programs and resume, or start again with a smaller batch or a lower memory limit."


class Diverged(FewshotError):
    """The loss or the weights are no longer finite."""


class Failure(NamedTuple):
    cause: str
    advice: str


VANISHED = Failure(
    "The job was killed, or the machine was restarted.", "Resume it: it goes on from the last state that it saved."
)


def explain(error: BaseException) -> Failure:
    message = " ".join(str(error).split())[:400]
    if isinstance(error, Diverged):
        return Failure(message, "Start again with a lower learning rate.")
    if isinstance(error, MemoryError) or any(sign in message for sign in ("out of memory", "allocate memory")):
        return Failure(
            f"The {'GPU' if 'CUDA' in message or 'GPU' in message else 'machine'} ran out of memory.", _LESS_MEMORY
        )
    if any(getattr(one, "errno", None) in _FULL for one in (error, error.__cause__)):
        return Failure(f"The disk is full. {message}", "Free some space, then resume.")
    if isinstance(error, DownloadError):
        return Failure(message, "Resume when the machine is online.")
    if isinstance(error, FewshotError):
        return Failure(message, "Mend that, then resume or start again.")
    if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
        return Failure(f"torch.compile failed: {message}", "Start again with compiling turned off.")
    return Failure(f"{type(error).__name__}: {message}", "The log has the details. Resuming may work.")


def explain_exit(code: int) -> Failure:
    """For a trainer that ended without saying why."""
    if code >= 0:
        return Failure(f"The trainer was killed or crashed (exit status {code}).", f"See the log. {VANISHED.advice}")
    return Failure(
        f"The trainer was killed (signal {-code}: {signal.strsignal(-code)}), which is also what the system does "
        "when memory runs out.",
        "Resume it. If that happens again, start anew with a smaller batch or a lower memory limit.",
    )
