"""A classifier or finder on Ray Data, loaded once in each worker. Workers must see the photos at the same paths."""

import logging
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import torch

from fewshot.classifier.model import Model
from fewshot.errors import FewshotError
from fewshot.finder.finder import Finder
from fewshot.photos.sources import Photo
from fewshot.runtime.workers import batched

P = TypeVar("P", bound=Photo)

_BLOCK = 32  # photos in a piece of work
_WORKER_CORES = 4  # at most
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0"}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on any system, this keeps Ray's own address at 127.0.0.1


class _Worker:
    def __init__(self, kind: type[Model | Finder], saved: bytes, method: str, folder: str, cores: int) -> None:
        torch.set_num_threads(cores)
        with suppress(OSError):  # relative paths are then named as missing, one by one
            os.chdir(folder)
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch) / "model").write_bytes(saved)
            self.answers = getattr(kind.load(path), method)

    def __call__(self, row: Mapping[str, bytes]) -> dict[str, bytes]:
        photos = pickle.loads(row["photos"])
        answers = list(self.answers(photos))
        return {"photos": pickle.dumps(photos), "answers": pickle.dumps(answers)}  # the photos now have their digests


def without_dashboard() -> AbstractContextManager[object]:
    """Around the start of a local Ray. Its dashboard process runs even when switched off, and asks the cloud providers'
    metadata addresses where it is, also with usage statistics off. Nothing here needs that process.
    """
    return mock.patch("ray._private.node.Node.start_api_server", autospec=True)


def on_ray(
    model: Model | Finder, photos: Iterable[P], address: str, method: str = "answers"
) -> Iterator[tuple[P, Any]]:
    """Each photo with what the model's `method` yields for it, in order.

    `address` is a cluster's, or "local" for one that lasts this long.
    """
    os.environ.update(PRIVATE | (LOOPBACK if address == "local" else {}))
    try:
        import ray.data
    except ImportError as error:
        raise FewshotError("--ray needs one more package: pip install 'ray[data]'") from error

    if not (blocks := [{"photos": pickle.dumps(block)} for block in batched(photos, _BLOCK)]):
        return
    with tempfile.TemporaryDirectory() as scratch:
        model.save(path := Path(scratch) / "model")
        saved = path.read_bytes()
    local: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == "local" else {}
    try:
        with without_dashboard():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, ValueError) as error:
        raise FewshotError(f"There is no Ray cluster at {address} ({str(error).partition(chr(10))[0]}).") from error
    try:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        workers, needs = plan_workers([node["Resources"] for node in ray.nodes() if node["Alive"]])
        dataset = ray.data.from_items(blocks, override_num_blocks=len(blocks)).map(
            _Worker,
            fn_constructor_args=(
                Finder if isinstance(model, Finder) else Model,
                saved,
                method,
                str(Path.cwd()),
                needs["num_cpus"],
            ),
            compute=ray.data.ActorPoolStrategy(size=min(workers, len(blocks))),
            **needs,
        )
        for row in dataset.iter_rows():
            yield from zip(pickle.loads(row["photos"]), pickle.loads(row["answers"]), strict=True)
    except ray.exceptions.RayError as error:
        raise FewshotError(f"The Ray job failed: {str(error).strip().splitlines()[-1]}") from error
    finally:
        ray.shutdown()


def plan_workers(nodes: Sequence[Mapping[str, float]]) -> tuple[int, dict[str, Any]]:
    """How many workers, and what each takes: one for each GPU or, where there is none, for each few cores."""
    if gpus := sum(int(node.get("GPU", 0)) for node in nodes):
        return gpus, {"num_cpus": 1, "num_gpus": 1}
    sizes = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]
    cores = min(_WORKER_CORES, *sizes)
    return sum(size // cores for size in sizes), {"num_cpus": cores}
