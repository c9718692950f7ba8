"""SAM 2.1 (Ravi et al., 2024), through transformers: three outlines for a point, of the part, the thing and more."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from cachetools import LRUCache, cached
from PIL import Image
from scipy import ndimage
from torch import Tensor

from fewshot.encoders.hub import HubFile, fetch, pretrained_weights
from fewshot.encoders.streams import to_pixels
from fewshot.errors import DownloadError
from fewshot.outlines.patches import patch_encoder
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import WHOLE, Photo
from fewshot.progress import Progress
from fewshot.storage.cache import FEATURES, cache_key

WEIGHTS = HubFile("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5")
MASK_SIDE = 48  # of the masks that are kept; boxes come from SAM's own, of 256

_SIZE = 1024  # at 512 it is five times as quick, but the best of its three boxes loses 0.07 to 0.16 of IoU
_SPECK = 0.1  # an island under this share of the largest is no part of the outline
_READ_PHOTOS = 8  # whose embeddings stay in memory, at 17 MB each

Point = tuple[float, float]  # x and y, as fractions of the upright photo

_EMBEDDINGS: LRUCache[str, list[Tensor]] = LRUCache(_READ_PHOTOS)
_EMBEDDINGS_LOCK = threading.Lock()


class Outlines(NamedTuple):
    masks: Tensor  # [outlines, 48, 48]: the share of each cell that is inside
    boxes: Tensor  # [outlines, 4]
    quality: Tensor  # [outlines]: SAM's own estimate of its IoU
    stability: Tensor  # [outlines]: the IoU of the mask at a stricter threshold with that at a looser one
    levels: Tensor  # [outlines]: which of a point's three it is

    def take(self, rows: Any) -> "Outlines":
        return Outlines(*(field[rows] for field in self))

    def joined(self, other: "Outlines") -> "Outlines":
        return Outlines(*map(torch.cat, zip(self, other, strict=True)))


def download_sam(progress: Progress | None = None) -> None:
    """Unless it is here already. `progress` is told of megabytes. Raises DownloadError."""
    try:
        fetch(WEIGHTS, progress and (lambda done, total: progress(done // 10**6, total // 10**6)))
    except DownloadError as error:
        raise DownloadError(
            f"SAM 2.1, which outlines things, can't be downloaded from huggingface.co/{WEIGHTS.repository}. "
            "Check the network and the free disk space."
        ) from error


@cached({}, condition=threading.Condition())
def load_sam() -> Any:
    download_sam()
    weights, encoder = pretrained_weights(WEIGHTS), patch_encoder()

    from transformers import Sam2Config, Sam2Model

    with torch.random.fork_rng([]):
        model: Any = Sam2Model(Sam2Config())  # whose defaults are this model's
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    with encoder.lock():
        return model.eval().requires_grad_(False).to(encoder.device, encoder.dtype)


def read_photo(photo: Photo) -> list[Tensor]:
    """The photo's embedding. This is the slow step, after which each point is quick."""
    with _EMBEDDINGS_LOCK:
        embedding = _EMBEDDINGS.get(photo.key)
    if embedding is None:
        model, encoder = load_sam(), patch_encoder()
        pixels = to_pixels(load_image(photo, at_least=_SIZE), _SIZE, resample=Image.Resampling.BILINEAR)
        (embedding,) = encoder.each(lambda one: model.get_image_embeddings(encoder.normalise(one[None])), [pixels])
        if not photo.is_passing:
            with _EMBEDDINGS_LOCK:
                _EMBEDDINGS[photo.key] = embedding
    return embedding


class Prompter:
    """SAM on one photo. Each point's outlines are cached, so the photo is read only for a new point."""

    def __init__(self, photo: Photo) -> None:
        self._photo, self._embedding = photo, list[Tensor]()

    def read(self) -> list[Tensor]:
        self._embedding = self._embedding or read_photo(self._photo)
        return self._embedding

    def at(self, points: Sequence[Point]) -> Outlines:
        """Three for each point, in order."""
        photo, encoder = self._photo, patch_encoder()
        part = None if photo.box == WHOLE else photo.box
        keys = {point: cache_key(photo.digest, WEIGHTS, str(encoder.dtype), part, point) for point in points}
        found = {} if photo.is_passing else FEATURES.get(list(keys.values()))
        if new := [point for point, key in keys.items() if key not in found]:
            self.read()
            fresh = dict(zip((keys[point] for point in new), encoder.each(self._decode, new), strict=True))
            if not photo.is_passing:
                FEATURES.put(fresh)
            found |= fresh
        rows = torch.from_numpy(np.concatenate([found[keys[point]] for point in points])).float()
        masks, boxes, quality, stability = rows.split([MASK_SIDE**2, 4, 1, 1], 1)
        levels = torch.arange(len(rows)) % 3
        return Outlines(masks.unflatten(1, (MASK_SIDE, -1)), boxes, quality[:, 0], stability[:, 0], levels)

    def _decode(self, point: Point) -> np.ndarray:
        """A row for each of the three outlines: its mask, box, quality and stability."""
        prompt = (torch.tensor(point) * _SIZE).view(1, 1, 1, 2).to(patch_encoder().device)
        result = load_sam()(image_embeddings=self._embedding, input_points=prompt)
        rows = []
        for logits, quality in zip(
            result.pred_masks[0, 0].float().cpu(), result.iou_scores[0, 0].tolist(), strict=True
        ):
            mask = _without_specks(logits)
            ys, xs = mask.nonzero(as_tuple=True)
            box = torch.stack([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]) / len(mask)
            stability = float((logits > 1).sum() / (logits > -1).sum().clamp(min=1))
            small = F.adaptive_avg_pool2d(mask[None].float(), MASK_SIDE)
            rows.append(torch.cat([small.flatten(), box, torch.tensor([quality, stability])]))
        return torch.stack(rows).half().numpy()


def _without_specks(logits: Tensor) -> Tensor:
    """The mask, which has at least its likeliest pixel."""
    islands, _ = ndimage.label((logits >= logits.max().clamp(max=0)).numpy())
    pixels = np.bincount(islands.ravel())
    pixels[0] = 0
    return torch.from_numpy((pixels >= _SPECK * pixels.max())[islands])
