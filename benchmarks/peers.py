"""The encoders against the fastest ways to run the same backbones, by turns in one run. Nothing is cached.

A peer gives one vector for each backbone, where ours gives ten. It counts if its accuracy is within half a point of
timm's in fp32. To hold all of them to AVX2, set ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2; ONNX Runtime
has no such switch, and is then left out.
"""

import copy
import io
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import pillow_heif
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from benchmarks.common import (
    arguments,
    baseline_model,
    for_baseline,
    forget_features,
    header,
    load_part,
    phone_photos,
    plain_pixels,
    row,
    seconds,
)
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.hub import pretrained_weights
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import DEFAULT_ENCODER, QUICK_ENCODER
from fewshot.evaluation.drawing import draw_episodes
from fewshot.photos.decoding import load_image
from fewshot.runtime.kernels import has_bf16

Peer = Callable[[np.ndarray], np.ndarray]  # from [images, 3, 224, 224], between 0 and 1


def siglip_for_timm(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """SigLIP's image half under timm's names."""
    names = {
        "embeddings.patch_embedding": "patch_embed.proj", "encoder.layers": "blocks", "post_layernorm": "norm",
        "layer_norm": "norm", "self_attn.out_proj": "attn.proj", "head.attention.out_proj": "attn_pool.proj",
        "head.layernorm": "attn_pool.norm", "head.mlp": "attn_pool.mlp", "head.probe": "attn_pool.latent",
    }  # fmt: skip
    found = {re.sub("|".join(names), lambda old: names[old[0]], key): value for key, value in weights.items()}
    found["pos_embed"] = found.pop("embeddings.position_embedding.weight")[None]
    for kind in ("weight", "bias"):
        query, rest = found.pop(f"head.attention.in_proj_{kind}").tensor_split([768])
        found |= {f"attn_pool.q.{kind}": query, f"attn_pool.kv.{kind}": rest}
        for block in range(12):
            parts = [found.pop(f"blocks.{block}.self_attn.{part}_proj.{kind}") for part in "qkv"]
            found[f"blocks.{block}.attn.qkv.{kind}"] = torch.cat(parts)
    return found


class Backbones(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.dino, self.siglip = baseline_model(), None
        if encoder.network.reads_text:
            self.siglip = timm.create_model("vit_base_patch16_siglip_224", act_layer="gelu_tanh").eval()
            weights = pretrained_weights(encoder.network.downloads(encoder.card)[1], prefix="vision_model.")
            self.siglip.load_state_dict(siglip_for_timm(weights))

    def forward(self, pixels: Tensor) -> Tensor:
        vectors = [self.dino(for_baseline(pixels)), *([self.siglip(2 * pixels - 1)] if self.siglip else ())]
        return torch.cat([F.normalize(one, dim=-1) for one in vectors], 1)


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
    if "ONEDNN_MAX_CPU_ISA" not in os.environ:
        quantize_dynamic(plain, rounded := scratch / "int8.onnx", ["MatMul"], per_channel=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session, lanes = onnxruntime.InferenceSession(rounded, options), ThreadPoolExecutor(torch.get_num_threads())
        peers["ONNX Runtime int8"] = lambda pixels: np.concatenate(
            list(lanes.map(lambda one: session.run(None, {"x": one[None]})[0], pixels))
        )
        peers["timm bf16"] = eager(torch.bfloat16)
    return peers


def run_peer(peer: Peer, images: Sequence[Image.Image | Path]) -> Tensor:
    return torch.from_numpy(peer(plain_pixels(images).contiguous().numpy()))


def one_shot(vectors: Tensor, labels: Tensor) -> float:
    """By the cosine with one example of each class, in per cent."""
    drawn = draw_episodes(labels, classes := int(labels.max()) + 1, int(labels.bincount().min()), 500)
    answers = (vectors @ vectors.T)[drawn[..., 1:, None], drawn[:, None, None, :, 0]].argmax(-1)
    return 100 * float((answers == torch.arange(classes)[:, None]).float().mean())


def rates(encoder: Encoder, peers: Mapping[str, Peer], images: Sequence[Any], rounds: int) -> list[float]:
    """Ours, and then each peer's: the median, in images a second."""

    def ours() -> None:
        forget_features(encoder)
        encoder.encode(images)

    works: list[Callable[[], object]] = [ours, *(partial(run_peer, peer, images) for peer in peers.values())]
    return (len(images) / np.median([[seconds(work) for work in works] for _ in range(rounds)], 0)).tolist()


def as_heics(photo: Path, previews: list[int], count: int) -> list[Path]:
    """In tiles, as an iPhone writes them. Encoding is slow, so the copies differ only by empty boxes at their end."""
    Image.open(photo).save(
        data := io.BytesIO(), "HEIF", tile_size=512, thumbnails=previews, enc_params={"preset": "ultrafast"}
    )
    paths = [photo.with_suffix(f".{number}.heic") for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(data.getvalue() + b"\0\0\0\x08free" * number)
    return paths


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoders", nargs="+", default=[QUICK_ENCODER, DEFAULT_ENCODER])
    parser.add_argument("--per-class", type=int, default=5, help="of grocery's test classes, for the peers' accuracy")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    photos, labels = load_part(options.data, "grocery", "test", options.per_class)
    images = list(map(load_image, photos))
    pillow_heif.register_heif_opener()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEWSHOT_HOME"] = folder
        jpegs = phone_photos(options.data, Path(folder), 24)
        files = {
            "JPEG": jpegs,
            "HEIC": as_heics(jpegs[0], [320], 8),
            "HEIC without a preview": as_heics(jpegs[1], [], 8),
        }
        for encoder in map(load_encoder, options.encoders):
            peers = make_peers(Backbones(encoder), Path(folder))
            accuracy = {name: one_shot(run_peer(peer, images), labels) for name, peer in peers.items()}
            encoder.run(encoder.pixels(images[0])[None])  # like the peers, it is compiled before the clock starts
            ours, *theirs = rates(encoder, peers, images[:64], options.rounds)
            header(
                f"{encoder.name}, {encoder.precision}: {ours:.1f} decoded images a second",
                "Images a second",
                "Accuracy",
                "Ours ÷ it",
            )
            for name, rate in (speeds := dict(zip(peers, theirs, strict=True))).items():
                row(name, f"{rate:.1f}", f"{accuracy[name]:.1f}", f"{ours / rate:.2f}")
            best = max(
                (name for name in peers if accuracy[name] >= accuracy["timm fp32"] - 0.5), key=speeds.__getitem__
            )
            for kind, paths in files.items() if encoder.name == DEFAULT_ENCODER else ():
                ours, rate = rates(encoder, {best: peers[best]}, paths, options.rounds)
                row(f"{best}, 12-megapixel {kind}", f"{rate:.1f}", "", f"{ours / rate:.2f}")


if __name__ == "__main__":
    main()
