"""The errors on photos of two things."""

from pathlib import Path

import torch
from torch import Tensor
from torchvision.ops import box_iou

from benchmarks.common import arguments, baseline_accuracies, header, load_part, mean_and_interval, row
from benchmarks.sets import DataSet
from fewshot import crop, load_encoder
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.registry import DEFAULT_ENCODER
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.scoring import episode_accuracies
from fewshot.methods import make_method
from fewshot.photos.sources import Photo
from fewshot.simplex.objects import FoundObject, find_objects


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


def named_pairs(data: DataSet) -> None:
    errors = []
    for examples, queries in data.draws(1, 4):
        baseline = data.error(data.baseline[queries] @ data.baseline[examples].T, queries)
        errors.append([baseline, data.model_error(data.fit(examples), queries)])
    baseline, ours = torch.tensor(errors).mean(0).tolist()
    header("`pairs`, all classes, one example", "Baseline's error", "Ours, with names and no click", "Ratio")
    row("", f"{baseline:.1f}%", f"{ours:.1f}%", f"{ours / baseline:.2f}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--part", default="test")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--crops", action="store_true", help="also the crop metrics on pairs, which takes far longer")
    options = parser.parse_args()
    encoder = load_encoder(options.encoder)
    named_pairs(DataSet(options.data, "pairs", options.part, encoder))
    if options.crops:
        pairs(encoder, options.data, options.part, options.episodes)


if __name__ == "__main__":
    main()
