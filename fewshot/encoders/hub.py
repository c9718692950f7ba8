"""Pretrained weights from Hugging Face: fetched once, in as many tries as it takes, then read from its cache."""

import hashlib
import re
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
from filelock import FileLock
from torch import Tensor

from fewshot.encoders.registry import OFFLINE_ENCODER
from fewshot.errors import DownloadError, InputError
from fewshot.progress import Progress

# In seconds. Behind a mirror HF_HUB_ETAG_TIMEOUT is often set to decades, which overflows the HTTP client's wait.
LONGEST_TIMEOUT = 10**6


class HubFile(NamedTuple):
    repository: str
    revision: str
    name: str = "model.safetensors"

    @property
    def path(self) -> Path:
        """Where huggingface_hub keeps it, so that other programs share the download."""
        from huggingface_hub import constants

        if not (re.fullmatch(r"[\w.-]+/[\w.-]+", self.repository) and re.fullmatch(r"[0-9a-f]{40}", self.revision)):
            raise InputError(f"{self.repository!r} at {self.revision!r} is not a repository and a commit.")
        folder = Path(constants.HF_HUB_CACHE) / f"models--{self.repository.replace('/', '--')}"
        return folder / "snapshots" / self.revision / self.name


def download_error(name: str, error: Exception) -> DownloadError:
    return DownloadError(
        f"{name} can't be downloaded from huggingface.co ({type(error).__name__}). Check the network "
        f"and the free disk space, or use the bundled encoder {OFFLINE_ENCODER}, which needs no download."
    )


def fetch(file: HubFile, progress: Progress | None = None) -> Path:
    """Without `progress`, which is told of bytes, a download draws its own bar on stderr."""
    if not (path := file.path).exists():
        try:
            _download(file, progress)
        except Exception as error:  # the hub, its HTTP client and the disk each have their own types
            raise download_error(file.repository, error) from error
    return path


def open_weights(file: HubFile, progress: Progress | None = None) -> Any:
    try:
        return safetensors.safe_open(fetch(file, progress), "pt")
    except safetensors.SafetensorError:  # a damaged copy is fetched again
        file.path.unlink()
        return safetensors.safe_open(fetch(file, progress), "pt")


def pretrained_weights(file: HubFile, progress: Progress | None = None, prefix: str = "") -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`. They are mapped, so only those that are used are read."""
    opened = open_weights(file, progress)
    return {key.removeprefix(prefix): opened.get_tensor(key) for key in opened.keys() if key.startswith(prefix)}  # noqa: SIM118


def _download(file: HubFile, progress: Progress | None) -> None:
    """hf_hub_download starts from nothing each time. Here what has arrived is kept, and the next try goes on."""
    import huggingface_hub
    from huggingface_hub.file_download import http_get

    url = huggingface_hub.hf_hub_url(file.repository, file.name, revision=file.revision)
    timeout = min(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
    about, part = huggingface_hub.get_hf_file_metadata(url, timeout=timeout), file.path.with_name(f".{file.name}.part")

    class Bar(huggingface_hub.utils.tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(
                *args, **options | {"disable": progress is not None, "desc": f"Downloading {file.repository}"}
            )

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if progress and about.size:
                progress(min(out.tell() + int(n or 0), about.size), about.size)

    part.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{part}.lock"):
        if file.path.exists():  # another process was quicker
            return
        with part.open("ab") as out:
            if out.tell() > (about.size or 0):
                out.truncate(out.seek(0))
            http_get(about.location, out, resume_size=out.tell(), expected_size=about.size, tqdm_class=Bar)
        with part.open("rb") as whole:  # a large file's tag is its SHA-256
            is_sound = len(about.etag or "") != 64 or hashlib.file_digest(whole, "sha256").hexdigest() == about.etag
        if not is_sound:
            part.unlink()
            raise ValueError("the download doesn't match its checksum")
        part.replace(file.path)
