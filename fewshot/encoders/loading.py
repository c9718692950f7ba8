"""An encoder from its name."""

from pathlib import Path

from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import DEFAULT_ENCODER, checkpoint_path
from fewshot.progress import Progress


def load_encoder(
    name: str | Path = DEFAULT_ENCODER,
    *,
    device: str | None = None,
    precision: str | None = None,
    progress: Progress | None = None,
) -> Encoder:
    """Load an encoder by name, or from a checkpoint's path.

    `device` and `precision` ("int8", "bf16" or "fp32") default to the quickest that the machine has.
    `progress(done, total)` is told of bytes while a backbone downloads.
    """
    return Encoder(Checkpoint.load(checkpoint_path(name)), device, precision, progress)
