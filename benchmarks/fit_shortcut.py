"""Fits the shortcut's guess at SigLIP's vector from DINOv2's, on training classes. Run it after fit_heads and tune."""

import torch

from benchmarks.common import arguments, load_part
from fewshot.classifier.shortcut import KIND, VERSION, early, guess_path
from fewshot.encoders.checkpoint import pack
from fewshot.encoders.loading import find_checkpoint, load_encoder
from fewshot.encoders.registry import QUICK_ENCODER
from fewshot.matching.names import DEFAULT_METRIC
from fewshot.storage.files import write_whole

PER_CLASS = {"miniimagenet": 15, "cub": 8, "grocery": 8, "caltech": 10, "omniglot": 2}
PENALTY = 5.0


def main() -> None:
    data, encoder = arguments(__doc__).parse_args().data, load_encoder()
    sets = torch.cat([encoder.encode(load_part(data, name, "train", each)[0]) for name, each in PER_CLASS.items()])
    given, wanted = early(encoder, sets).flatten(0, 1), encoder.network.meaning(sets).flatten(0, 1)
    centred = given - given.mean(0)
    weight = torch.linalg.solve(centred.T @ centred + PENALTY * torch.eye(given.shape[1]), centred.T @ wanted).T
    tensors = {"weight": weight.half(), "bias": wanted.mean(0) - weight @ given.mean(0)}
    # The quick encoder is the same backbone with nearly the same head, so its calibration serves.
    tuning = find_checkpoint(QUICK_ENCODER).card.tuning
    borrowed = {
        "rule": tuning["rule"],
        "ridge_calibration": {DEFAULT_METRIC: tuning["ridge_calibration"][DEFAULT_METRIC]},
    }
    fields = {"fingerprint": encoder.checkpoint.fingerprint(), "tuning": borrowed}
    write_whole(guess_path(), pack(KIND, VERSION, fields, tensors))


if __name__ == "__main__":
    main()
