"""Fit the shipped SetFeat encoders' centring on miniImageNet's training images. Run `tune` after it."""

from benchmarks.common import arguments, classes_fitted_on, load_part, ship
from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.registry import ENCODERS, checkpoint_path
from fewshot.encoders.setfeat.centring import Centring
from fewshot.encoders.setfeat.network import centred


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoders", nargs="+", default=[name for name in ENCODERS if name.startswith("setfeat")])
    parser.add_argument("--per-class", type=int, default=40)
    options = parser.parse_args()
    photos, _ = load_part(options.data, "miniimagenet", "train", options.per_class)
    for name in options.encoders:
        plain = load_encoder(checkpoint_path(name))
        centring = Centring([0] * plain.mappers, plain.dim)
        centring.observe(plain.encode(photos), momentum=1)
        plain.card.origin["classes"] = classes_fitted_on(options.data, ["miniimagenet"])
        ship(name, Checkpoint(centred(plain.card), dict(centring.state_dict(prefix="centring."))))


if __name__ == "__main__":
    main()
