"""The simplex method: its errors on two-object photos and on the suite, its boxes, and its count of objects."""

import json
from pathlib import Path

import torch
from torch import Tensor
from torchvision.ops import box_iou

from benchmarks.common import SUITE, arguments, baseline_accuracies, header, load_part, mean_and_interval, row
from fewshot import crop, load_encoder
from fewshot.encoders.encoder import Encoder
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.scoring import episode_accuracies
from fewshot.methods import make_method
from fewshot.photos.sources import Photo
from fewshot.simplex.objects import FoundObject, find_objects, stream_scenes
from fewshot.simplex.settings import SimplexSettings


def meant(encoder: Encoder, photo: Photo) -> FoundObject:
    """What a user would click: the object that lies most within the class's half, which the file's name gives."""
    half = torch.tensor([[0.0, 0, 0.5, 1]]) + torch.tensor([0.5, 0, 0.5, 0]) * Path(photo.name).stem.endswith("right")
    found = find_objects(encoder, photo)
    return found[int(box_iou(half, torch.tensor([one.box for one in found])).argmax())]


def pairs(encoder: Encoder, data: Path, part: str, episodes: int) -> None:
    photos, labels = load_part(data, "pairs", part)
    drawn = draw_episodes(labels, 5, 16, episodes)
    chosen = [crop(photo, meant(encoder, photo).box) for photo in photos]
    with_chosen = torch.cat([drawn[..., :1] + len(photos), drawn[..., 1:]], -1)
    base = baseline_accuracies(photos, drawn, 1)
    header("`pairs`, 1-shot", "Accuracy", "Errors ÷ baseline's")

    def report(name: str, accuracies: Tensor) -> None:
        row(name, mean_and_interval(accuracies), f"{(1 - accuracies.mean()) / (1 - base.mean()):.2f}")

    report("baseline", base)
    for metric in ("sum-min", "crop-mean", "simplex"):
        method = make_method(encoder, metric)
        report(metric, episode_accuracies(method, method.describe(photos), drawn, 1))
        if metric != "crop-mean":
            report(
                f"{metric}, objects chosen",
                episode_accuracies(method, method.describe(photos + chosen), with_chosen, 1),
            )
    drawn, method = draw_episodes(labels, 5, 20, episodes), make_method(encoder, "simplex")
    base = baseline_accuracies(photos, drawn, 5)
    report("5-shot: baseline", base)
    report("5-shot: simplex", episode_accuracies(method, method.describe(photos), drawn, 5))


def scenes(encoder: Encoder, data: Path) -> None:
    labelled = json.loads((data / "scenes" / "boxes.json").read_text())
    header("`scenes`: mean best IoU per labelled object", "All photos", "The half not tuned on")
    for name, part, k in (("nearest crop", "crop", None), ("box", "box", None), ("box, K = 3 by hand", "box", 3)):
        best = []
        for file, boxes in labelled.items():
            found = [getattr(one, part) for one in find_objects(encoder, data / "scenes" / file, k=k)]
            best.append(box_iou(torch.tensor(boxes), torch.tensor(found)).amax(1))
        row(name, f"{torch.cat(best).mean():.3f}", f"{torch.cat(best[1::2]).mean():.3f}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoder", default="dinov2-s")
    parser.add_argument("--part", default="test")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--per-class", type=int, default=60)
    options = parser.parse_args()
    encoder = load_encoder(options.encoder)
    pairs(encoder, options.data, options.part, options.episodes)
    scenes(encoder, options.data)

    header("Set", "crop-mean", "simplex", "Paired difference", "Photos with one object")
    for name in ("pairs", *SUITE):
        photos, labels = load_part(options.data, name, options.part, options.per_class)
        drawn = draw_episodes(labels, 5, 16, options.episodes)
        methods = [make_method(encoder, metric) for metric in ("crop-mean", "simplex")]
        plain, simplex = (episode_accuracies(method, method.describe(photos), drawn, 1) for method in methods)
        found = stream_scenes(encoder, photos, SimplexSettings.for_encoder(encoder.card.tuning))
        single = sum(not isinstance(scene, Exception) and len(scene.objects) == 1 for scene in found) / len(photos)
        row(name, *map(mean_and_interval, (plain, simplex, simplex - plain)), f"{single:.0%}")


if __name__ == "__main__":
    main()
