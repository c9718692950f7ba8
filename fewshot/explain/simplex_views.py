"""A photo's crops and objects set against a task's classes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewshot.classifier.model import Model
from fewshot.data.labelled import ranks_in_class
from fewshot.photos.sources import Source
from fewshot.simplex.crops import encode_crops, encode_cuts, working_copy
from fewshot.simplex.metrics import CropMethod
from fewshot.simplex.objects import Scene, find_scene
from fewshot.simplex.solver import MAX_VERTICES
from fewshot.tasks.settings import NO_GOOD_CLASS
from fewshot.tasks.task import Task

_NEARBY_CLASSES, _NEARBY_EXAMPLES = 6, 3


class Plane(NamedTuple):
    """Points on the plane through three class centres, as in the paper's Figure 2."""

    labels: list[str]
    centres: Tensor  # [3, 2]
    crops: Tensor  # [crops, 2]
    vertices: Tensor  # [objects, 2]: each one's box, encoded, since a vertex keeps a trace of its neighbours


class Pairing(NamedTuple):
    """Which object of a query is closest to which object of an example."""

    query: Scene
    query_object: int
    example: Scene
    example_object: int


def _method(model: Model) -> CropMethod:
    assert isinstance(model.method_, CropMethod), "needs a classifier fitted with simplex or crop-mean"
    return model.method_


def class_plane(fitted: Model, task: Task, image: Source, scene: Scene) -> Plane:
    """For the image's best class and the two others that are nearest to any crop. `fitted` is the task's classifier.

    Only a few examples of the likeliest classes are read, since the crops of all would take long.
    """
    filled, labels = task.filled_classes(), [item.label for item in task.examples]
    likely = [label for label in fitted.ranked(image) if label in filled][:_NEARBY_CLASSES]
    examples = zip(fitted.as_read(item.photo for item in task.examples), labels, ranks_in_class(labels), strict=True)
    nearby = [(photo, label) for photo, label, rank in examples if label in likely and rank < _NEARBY_EXAMPLES]
    model = Model(fitted.method_.encoder, "crop-mean", simplex=fitted.simplex, use_names=False, good=NO_GOOD_CLASS)
    model.fit([photo for photo, _ in nearby], [label for _, label in nearby])
    method = _method(model)
    picture = working_copy(method.encoder, image)
    features = encode_crops(method.encoder, [picture], method.settings)[0].features
    objects = encode_cuts(method.encoder, [(picture, one.box) for one in scene.objects])
    crops, vertices, centres = (
        F.normalize(model.matcher_.place(points[:, None])[:, 0], dim=-1)
        for points in (features, objects, model.matcher_.unplaced[:, 0])
    )
    closeness = (crops @ centres.T).amax(0)
    closeness[model.index_of(likely[0])] = torch.inf
    nearest = closeness.topk(3).indices
    centres = centres[nearest]
    axes = torch.linalg.qr((centres[1:] - centres[0]).T).Q
    places = ((points - centres.mean(0)) @ axes for points in (centres, crops, vertices))
    return Plane(model.classes_[nearest].tolist(), *places)


def pair_objects(model: Model, query: Source, example: Source) -> Pairing:
    """`model` is fitted with simplex."""
    method = _method(model)
    one, other = (find_scene(method.encoder, image, method.settings) for image in (query, example))
    cosines = model.matcher_.against(method.vectors(other)[None]).similarities(method.vectors(one)[None])[0, 0]
    cosines = cosines[-MAX_VERTICES:, -MAX_VERTICES:][: len(one.objects), : len(other.objects)]
    row, column = divmod(int(cosines.argmax()), len(other.objects))
    return Pairing(one, row, other, column)
