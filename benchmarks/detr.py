"""The rival in finding things: DETR-ResNet-50 from COCO (Carion et al., 2020), fine-tuned on the same boxed photos.

Its backbone is frozen, and its results kept, so that it gets the most steps out of a processor.
"""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

from benchmarks.boxed import BoxedSet
from fewshot.finder.things import Thing, box_tensor
from fewshot.outlines.boxes import as_box
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Photo

REPOSITORY = "facebook/detr-resnet-50"
PIXELS = 480 * 640
STEPS = 400  # of one photo each
TRANSFORMER_RATE, HEAD_RATE = 1e-4, 2e-3
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Detr:
    def __init__(self, examples: BoxedSet) -> None:
        torch.manual_seed(0)
        self.classes = sorted({thing.label for things in examples.things for thing in things})
        model: Any = DetrForObjectDetection.from_pretrained(
            REPOSITORY, num_labels=len(self.classes), ignore_mismatched_sizes=True
        )
        # A fresh head learns too slowly. Each class starts as COCO's mean class, and "no object" as it was.
        coco: Any = DetrForObjectDetection.from_pretrained(REPOSITORY)
        for name, old in coco.class_labels_classifier.state_dict().items():
            new = getattr(model.class_labels_classifier, name).data
            new[:-1], new[-1] = old[:-1].mean(0), old[-1]
        self.model, self._view = model.requires_grad_().eval(), None
        backbone, head = model.model.backbone.requires_grad_(False), model.class_labels_classifier
        backbone.forward = self._remembering(backbone.forward)
        rest = [one for part in (model.model, model.bbox_predictor) for one in part.parameters() if one.requires_grad]
        groups = [{"params": rest, "lr": TRANSFORMER_RATE}, {"params": head.parameters(), "lr": HEAD_RATE}]
        optimiser = torch.optim.AdamW(groups, fused=True)
        schedule, draws = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS), random.Random(0)
        pixels = list(map(_pixels, examples.photos))
        for _ in range(STEPS):
            self._view = index, is_mirrored = draws.randrange(len(pixels)), draws.random() < 0.5
            boxes = box_convert(box_tensor(examples.things[index]), "xyxy", "cxcywh")
            if is_mirrored:
                boxes[:, 0] = 1 - boxes[:, 0]
            labels = torch.tensor([self.classes.index(thing.label) for thing in examples.things[index]]).long()
            seen = pixels[index].flip(3) if is_mirrored else pixels[index]
            optimiser.zero_grad()
            model(seen, labels=[{"class_labels": labels, "boxes": boxes}]).loss.backward()
            torch.nn.utils.clip_grad_norm_(rest, 0.1)
            optimiser.step()
            schedule.step()
        self._view = None

    @torch.no_grad()
    def find(self, photo: Photo) -> list[Thing]:
        result = self.model(_pixels(photo))
        scores, labels = result.logits[0].softmax(1)[:, :-1].max(1)
        boxes = box_convert(result.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
        rows = zip(labels, boxes, scores, strict=True)
        return [Thing(self.classes[label], as_box(box), float(score)) for label, box, score in rows]

    def _remembering(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        results: dict[object, Any] = {}

        def remembered(*arguments: Any, **keywords: Any) -> Any:
            if self._view is None:
                return forward(*arguments, **keywords)
            if self._view not in results:
                results[self._view] = forward(*arguments, **keywords)
            return results[self._view]

        return remembered


def _pixels(photo: Photo) -> Tensor:
    image = load_image(photo)
    scale = (PIXELS / (image.width * image.height)) ** 0.5
    values = torch.from_numpy(np.array(image.resize((round(image.width * scale), round(image.height * scale))))) / 255
    return ((values - MEAN) / DEVIATION).permute(2, 0, 1)[None]
