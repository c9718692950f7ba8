"""How distinct each encoder's mappers are, and its 1-shot accuracy by sum-min and by match-sum, on miniImageNet."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.common import arguments, header, load_part, mean_and_interval, row
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.method import Method
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.scoring import episode_accuracies
from fewshot.photos.sources import Photo

SHIPPED = ("setfeat4-64", "setfeat4-512", "setfeat12", "dinov2-s")


def twins(encoder: Encoder, photos: Sequence[Photo], labels: Tensor, images: int) -> Tensor:
    """For each mapper, the correlation of its saliency map with the most alike other one, averaged over images."""
    from fewshot.explain.saliency import mapper_saliency

    closest = []
    for reference, image in draw_episodes(labels, 1, 2, images)[:, 0].tolist():
        correlations = mapper_saliency(encoder, photos[image], photos[reference]).flatten(1).corrcoef()
        closest.append(correlations.fill_diagonal_(-1).amax(1))
    return torch.stack(closest).nanmean(0)


def compare(data: Path, encoders: Sequence[str], part: str, per_class: int | None, episodes: int, images: int) -> None:
    """With no `images`, saliency is left out, and captum isn't needed."""
    photos, labels = load_part(data, "miniimagenet", part, per_class)
    drawn = draw_episodes(labels, 5, 16, episodes)
    header("Encoder", "sum-min", "match-sum", "Difference, paired", "Closest twin: mean", "worst mapper")
    for name in encoders:
        encoder = load_encoder(name)
        sets = encoder.encode(photos)
        best, own = (episode_accuracies(Method(encoder, metric), sets, drawn, 1) for metric in ("sum-min", "match-sum"))
        alike = twins(encoder, photos, labels, images) if images and encoder.mappers > 1 else None
        spread = ("", "") if alike is None else (f"{alike.mean():.2f}", f"{alike.max():.2f}")
        row(name, *map(mean_and_interval, (best, own, best - own)), *spread)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoders", nargs="+", default=SHIPPED, help="names or checkpoint files")
    parser.add_argument("--part", choices=("val", "test"), default="test")
    parser.add_argument("--per-class", type=int, default=60)
    parser.add_argument("--episodes", type=int, default=5000)
    parser.add_argument("--images", type=int, default=20, help="how many saliency is measured on")
    options = parser.parse_args()
    compare(options.data, options.encoders, options.part, options.per_class, options.episodes, options.images)


if __name__ == "__main__":
    main()
