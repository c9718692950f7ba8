"""Pretrained weights from Hugging Face: fetched once, then read from its cache."""

from typing import Any

import safetensors.torch
from torch import Tensor

from fewshot.encoders.registry import OFFLINE_ENCODER
from fewshot.errors import DownloadError
from fewshot.progress import Progress

_FILE = "model.safetensors"


def pretrained_weights(repository: str, revision: str, progress: Progress | None = None) -> dict[str, Tensor]:
    """Without `progress`, which is told of bytes, a download draws its own bar on stderr."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    if isinstance(cached, str):
        try:
            return safetensors.torch.load_file(cached)
        except safetensors.SafetensorError:
            pass  # damaged: fetch it again

    class Bar(huggingface_hub.utils.tqdm):
        done = 0

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": progress is not None, "desc": f"Downloading {repository}"})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            self.done += int(n or 0)
            if progress and self.total:
                progress(min(self.done, self.total), self.total)

    try:
        path = huggingface_hub.hf_hub_download(
            repository, _FILE, revision=revision, force_download=isinstance(cached, str), tqdm_class=Bar
        )
        return safetensors.torch.load_file(path)
    except Exception as error:  # the hub, its HTTP client and the disk each have their own types
        raise DownloadError(
            f"{repository} can't be downloaded from huggingface.co ({type(error).__name__}). Check the network "
            f"and the free disk space, or use the bundled encoder {OFFLINE_ENCODER}, which needs no download."
        ) from error
