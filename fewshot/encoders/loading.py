"""An encoder from its name."""

from pathlib import Path

from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import network_class
from fewshot.encoders.registry import DEFAULT_ENCODER, ENCODERS, checkpoint_path, named_family
from fewshot.progress import Progress


def load_encoder(
    name: str | Path = DEFAULT_ENCODER,
    *,
    device: str | None = None,
    precision: str | None = None,
    progress: Progress | None = None,
) -> Encoder:
    """Load an encoder by name, such as "dinov2-s" or "timm/resnet18.a1_in1k", or from a checkpoint's path.

    `device` and `precision` ("int8", "bf16" or "fp32") default to the quickest that the machine has.
    `progress(done, total)` is told of bytes while a backbone downloads.
    """
    return Encoder(find_checkpoint(name), device, precision, progress)


def find_checkpoint(name: str | Path) -> Checkpoint:
    if family := named_family(name):
        return Checkpoint(network_class(family).card_for(str(name)), {})
    found = Checkpoint.load(checkpoint_path(name))
    if name in ENCODERS and head_path(str(name)).exists():
        head = Checkpoint.load(head_path(str(name)))
        return Checkpoint(head.card, found.weights | head.weights)
    return found


def head_path(name: str) -> Path:
    """A shipped encoder's card and few fitted weights may lie apart, so that refitting rewrites no large file."""
    return checkpoint_path(name).with_suffix(".head.safetensors")


def needs_download(name: str) -> bool:
    card = find_checkpoint(name).card
    return not all(file.path.exists() for file in network_class(card.architecture["family"]).downloads(card))
