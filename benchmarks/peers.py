"""The classifier against the fastest ways to run the same backbones, by turns in one run. Nothing is cached.

Ours classifies, from one named example of each class. A peer only gives a vector for each backbone, and counts if its
accuracy is within half a point of timm's in fp32. To hold all of them to AVX2, set ONEDNN_MAX_CPU_ISA=AVX2 and
ATEN_CPU_CAPABILITY=avx2; ONNX Runtime has no such switch, and is then left out.
"""

import argparse
import copy
import os
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pillow_heif
import torch
from PIL import Image, ImageChops
from torch import Tensor, nn

from benchmarks.backbones import Backbones
from benchmarks.common import (
    arguments,
    class_names,
    header,
    load_part,
    plain_pixels,
    predict_afresh,
    row,
    seconds,
)
from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import DEFAULT_ENCODER, QUICK_ENCODER
from fewshot.evaluation.drawing import draw_episodes
from fewshot.photos.decoding import load_image
from fewshot.runtime.graph import openvino
from fewshot.runtime.kernels import has_bf16

IS_HELD = "ONEDNN_MAX_CPU_ISA" in os.environ

Peer = Callable[[np.ndarray], np.ndarray]  # from [images, 3, 224, 224], between 0 and 1


def make_peers(model: nn.Module, scratch: Path) -> dict[str, Peer]:
    from onnxruntime.quantization import quantize_dynamic

    def eager(dtype: torch.dtype) -> Peer:
        own = copy.deepcopy(model).to(dtype).requires_grad_(False)
        return lambda pixels: np.concatenate([own(one.to(dtype)).float() for one in torch.from_numpy(pixels).split(8)])

    torch.onnx.export(
        model.eval(), (torch.zeros(1, 3, 224, 224),), plain := scratch / "plain.onnx", input_names=["x"], dynamo=False
    )
    compiled = openvino.Core().compile_model(
        plain, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "bf16" if has_bf16() else "f32"}
    )
    queue, results = openvino.AsyncInferQueue(compiled), dict[int, np.ndarray]()
    queue.set_callback(lambda request, index: results.update({index: request.get_output_tensor().data.copy()}))

    def vino(pixels: np.ndarray) -> np.ndarray:
        for index, one in enumerate(pixels):
            queue.start_async(one[None], index)
        queue.wait_all()
        return np.concatenate([results[index] for index in range(len(pixels))])

    peers = {
        "timm fp32": eager(torch.float32),
        f"OpenVINO {compiled.get_property('INFERENCE_PRECISION_HINT').get_type_name()}": vino,
    }
    if not IS_HELD:
        quantize_dynamic(plain, rounded := scratch / "int8.onnx", ["MatMul"], per_channel=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session, lanes = onnxruntime.InferenceSession(rounded, options), ThreadPoolExecutor(torch.get_num_threads())
        peers["ONNX Runtime int8"] = lambda pixels: np.concatenate(
            list(lanes.map(lambda one: session.run(None, {"x": one[None]})[0], pixels))
        )
    if has_bf16():  # emulated, it is many times slower than fp32
        peers["timm bf16"] = eager(torch.bfloat16)
    return peers


def run_peer(peer: Peer, images: Sequence[Image.Image | Path]) -> Tensor:
    return torch.from_numpy(peer(plain_pixels(images).contiguous().numpy()))


def one_shot(vectors: Tensor, labels: Tensor) -> float:
    """By the cosine with one example of each class, in per cent."""
    drawn = draw_episodes(labels, classes := int(labels.max()) + 1, int(labels.bincount().min()), 500)
    answers = (vectors @ vectors.T)[drawn[..., 1:, None], drawn[:, None, None, :, 0]].argmax(-1)
    return 100 * float((answers == torch.arange(classes)[:, None]).float().mean())


def rates(model: Model, peers: Mapping[str, Peer], images: Sequence[Any], rounds: int) -> list[float]:
    """The classifier's, and then each peer's: the median, in images a second."""
    works: list[Callable[[], object]] = [
        partial(predict_afresh, model, images),
        *(partial(run_peer, peer, images) for peer in peers.values()),
    ]
    return (len(images) / np.median([[seconds(work) for work in works] for _ in range(rounds)], 0)).tolist()


def as_from_a_phone(images: Sequence[Image.Image], folder: Path) -> dict[str, list[Path]]:
    """Enlarged to 12 megapixels, with grain that makes the files as large as a phone's. HEIC is in tiles."""
    heic = {"tile_size": 512, "enc_params": {"preset": "ultrafast"}}
    kinds: dict[str, tuple[str, int, dict[str, Any]]] = {
        "JPEG": ("jpg", 24, {"quality": 90}),
        "HEIC": ("heic", 8, heic | {"thumbnails": [320]}),
        "HEIC with no preview": ("heif", 8, heic),
    }
    grain, files = Image.effect_noise((4032, 3024), 7).convert("RGB"), defaultdict(list)
    for number, image in enumerate(images[:24]):
        large = ImageChops.add(image.resize(grain.size, Image.Resampling.BICUBIC), grain, offset=-128)
        for kind, (suffix, count, settings) in kinds.items():
            if number < count:
                large.save(path := folder / f"{number}.{suffix}", **settings)
                files[kind].append(path)
    return files


def race(encoder: Encoder, options: argparse.Namespace, scratch: Path) -> None:
    photos, labels = load_part(options.data, "grocery", "test", each := options.per_class)
    images, peers = list(map(load_image, photos)), make_peers(Backbones(encoder), scratch)
    accuracy = {name: one_shot(run_peer(peer, images), labels) for name, peer in peers.items()}
    names, queries = class_names(options.data, "grocery", "test"), [one for at, one in enumerate(images) if at % each]
    random.Random(0).shuffle(queries)
    model = Model(encoder).fit(images[::each], names)
    ours, *theirs = rates(model, peers, queries, options.rounds)
    speeds = dict(zip(peers, theirs, strict=True))
    header(f"`{encoder.name}`, images a second", "Its accuracy", "The peer", "Ours")

    def against(title: str, score: str, rate: float, ours: float) -> None:
        row(title, score, f"{rate:.1f}", f"{ours:.1f} ({ours / rate:.2f}×)")

    for name, rate in speeds.items():
        against(name, f"{accuracy[name]:.1f}", rate, ours)
    best = max((name for name in peers if accuracy[name] >= accuracy["timm fp32"] - 0.5), key=speeds.__getitem__)
    for kind, paths in as_from_a_phone(queries, scratch).items() if encoder.network.reads_text and not IS_HELD else ():
        ours, rate = rates(model, {best: peers[best]}, paths, options.rounds)
        against(f"{best}, {kind} of {np.mean([path.stat().st_size for path in paths]) / 1e6:.1f} MB", "", rate, ours)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoders", nargs="+", default=[QUICK_ENCODER, DEFAULT_ENCODER])
    parser.add_argument(
        "--per-class", type=int, default=5, help="of grocery's test classes, the first of which is the example"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    pillow_heif.register_heif_opener()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEWSHOT_HOME"] = folder
        for name in options.encoders:
            race(load_encoder(name), options, Path(folder))


if __name__ == "__main__":
    main()
