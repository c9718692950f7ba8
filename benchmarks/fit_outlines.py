"""Fit the rankers of outlines, and read the vocabulary, into checkpoints/finding/.

It reads DATA/coco-val/val: 128 photos of COCO's val2017, none of which is in `scenes` or `things`.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from benchmarks.boxed import load_boxed
from benchmarks.common import arguments
from fewshot import load_encoder
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.sentences import sentence
from fewshot.errors import InputError
from fewshot.finder.things import Thing, box_tensor
from fewshot.outlines.boxes import areas, centres, coverage, overlaps, sizes
from fewshot.outlines.candidates import RESOLUTION, may_be_clicked
from fewshot.outlines.heat import ClassMaps, ridge
from fewshot.outlines.names import stream_sightings, vocabulary_path
from fewshot.outlines.patches import grid_of
from fewshot.outlines.ranking import Ranker, thingness_of, weights_path
from fewshot.outlines.sam import Prompter
from fewshot.outlines.seeds import seed_points
from fewshot.outlines.traits import Measured
from fewshot.photos.sources import Photo

CLICKS = 6  # in a photo, more often on its larger things
JITTER = 0.08  # the deviation of a click from a box's middle, in units of the box
PEAK_FOUND = 0.6  # the chance that a thing's click joins the outlines, standing for the peak of a heat map
EXAMPLES, LARGE = 3, 0.08  # photos for a class map, and the share of each that the class must cover
UNITS, STEPS, DECAY = 24, 300, 5e-4
WHOLE_FROM, WHOLE_AT = 0.3, 0.9  # the IoUs between which the target grows from 0 to 1
SHARPNESS = 12  # of the softmax over IoUs that is a click's target


class Scene(NamedTuple):
    photo: Photo
    things: list[Thing]
    grid: Tensor

    def boxes_of(self, label: str) -> Tensor:
        return box_tensor([one for one in self.things if one.label == label])

    def shares(self, boxes: Tensor) -> Tensor:
        """[patches, 1]: how much of each lies in one of the boxes."""
        return coverage(boxes, *self.grid.shape[:2]).sum(0).clamp(max=1).view(-1, 1)


Case = tuple[Tensor, Tensor]  # some outlines' traits, and each one's IoU with the truth


def fit_thingness(scenes: list[Scene]) -> Tensor:
    gram = moments = torch.zeros(())
    for scene in scenes:
        patches = F.pad(scene.grid.flatten(0, 1), (0, 1), value=1)
        gram, moments = gram + patches.T @ patches, moments + patches.T @ scene.shares(box_tensor(scene.things))
    return ridge(gram, moments, 1.0)[:, 0]


def heat_maps(encoder: Encoder, scene: Scene, label: str, others: list[Scene]) -> list[Tensor]:
    """The map of a class's name and, if other photos show it large, the map that a few of those teach."""
    (sighting,) = stream_sightings(encoder, [scene.photo], encoder.read_text([sentence(label)]))
    assert not isinstance(sighting, InputError)
    maps = [sighting.heat(*scene.grid.shape[:2])[0]]
    showing = [one for one in others if one is not scene and areas(one.boxes_of(label)).sum() > LARGE]
    if len(showing) >= EXAMPLES:
        examples = random.sample(showing, EXAMPLES)
        patches = torch.cat([one.grid.flatten(0, 1) for one in examples])
        shares = torch.cat([one.shares(one.boxes_of(label)) for one in examples])
        maps.append(ClassMaps.fit(patches, shares).heat(scene.grid)[0])
    return maps


def gather(encoder: Encoder, scenes: list[Scene], weights: Tensor) -> dict[str, list[Case]]:
    cases: dict[str, list[Case]] = {"alone": [], "clicked": [], "heated": []}
    for scene in (one for one in scenes if one.things):
        truth, prompter, thingness = box_tensor(scene.things), Prompter(scene.photo), thingness_of(scene.grid, weights)
        seeded = prompter.at(seed_points(scene.grid, thingness))
        cases["alone"].append((Measured(seeded, scene.grid, thingness).traits, overlaps(seeded.boxes, truth).amax(1)))

        torch.manual_seed(0)
        rows = (areas(truth).sqrt() * torch.rand(len(truth))).argsort(descending=True)[:CLICKS].tolist()
        points = centres(truth[rows]) + sizes(truth[rows]) * (torch.randn(len(rows), 2) * JITTER).clamp(-0.3, 0.3)
        clicks = dict(zip(rows, map(tuple, points.tolist()), strict=True))
        for row, point in clicks.items():
            outlines = seeded.joined(prompter.at([point]))
            traits, kept = (
                Measured(outlines, scene.grid, thingness).at_point(point),
                may_be_clicked(outlines.boxes, *point),
            )
            cases["clicked"].append((traits[kept], overlaps(outlines.boxes[kept], truth[row, None])[:, 0]))

        for label in dict.fromkeys(one.label for one in scene.things):
            own = [point for row, point in clicks.items() if scene.things[row].label == label]
            peaks = [point for point in own if random.random() < PEAK_FOUND]
            outlines = seeded.joined(prompter.at(peaks)) if peaks else seeded
            measured, ious = Measured(outlines, scene.grid, thingness), overlaps(outlines.boxes, scene.boxes_of(label))
            cases["heated"] += [
                (measured.with_heat(heat), ious.amax(1)) for heat in heat_maps(encoder, scene, label, scenes)
            ]
    return cases


def train(cases: list[Case], loss: Callable[[Tensor, list[Tensor]], Tensor]) -> Ranker:
    """On standardised traits, which is then folded into the first layer."""
    traits = torch.cat([traits for traits, _ in cases])
    mean, deviation = traits.mean(0), traits.std(0) + 1e-6
    torch.manual_seed(0)
    hidden, out = nn.Linear(traits.shape[1], UNITS), nn.Linear(UNITS, 1)
    optimiser = torch.optim.Adam([*hidden.parameters(), *out.parameters()], 0.01)
    for _ in range(STEPS):
        optimiser.zero_grad()
        logits = out(F.gelu(hidden((traits - mean) / deviation)))[:, 0]
        penalty = DECAY * (hidden.weight.square().sum() + out.weight.square().sum())
        (loss(logits, [ious for _, ious in cases]) + penalty).backward()
        optimiser.step()
    weight = hidden.weight / deviation
    return Ranker(*(one.detach() for one in (weight, hidden.bias - weight @ mean, out.weight[0], out.bias)))


def whole_loss(logits: Tensor, ious: list[Tensor]) -> Tensor:
    targets = ((torch.cat(ious) - WHOLE_FROM) / (WHOLE_AT - WHOLE_FROM)).clamp(0, 1)
    return F.binary_cross_entropy_with_logits(logits, targets)


def choice_loss(logits: Tensor, ious: list[Tensor]) -> Tensor:
    """Cross-entropy over each click's outlines, which counts as far as any of them is right."""
    targets = pad_sequence([(SHARPNESS * one).softmax(0) * one.max() for one in ious], batch_first=True)
    choices = pad_sequence(list(logits.split([len(one) for one in ious])), batch_first=True, padding_value=-30)
    return F.cross_entropy(choices, targets) / 10  # on the scale of the other loss, for the same decay


def main() -> None:
    boxed, encoder = load_boxed(arguments(__doc__).parse_args().data, "coco-val", "val"), load_encoder()
    words = vocabulary_path().with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    save_file({"words": encoder.read_text(list(map(sentence, words))).half()}, vocabulary_path())

    random.seed(0)
    scenes = [Scene(*pair, grid_of(pair[0], RESOLUTION)) for pair in zip(boxed.photos, boxed.things, strict=True)]
    stored = {"thingness": fit_thingness(scenes)}
    for name, cases in gather(encoder, scenes, stored["thingness"]).items():
        ranker = train(cases, choice_loss if name == "clicked" else whole_loss)
        stored |= {f"{name}.{part}": value for part, value in ranker._asdict().items()}
    save_file({name: value.contiguous() for name, value in stored.items()}, weights_path())


if __name__ == "__main__":
    main()
