"""What a family of encoders provides. Callers ask what a network can do, and never what it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from fewshot.encoders.checkpoint import Card
from fewshot.encoders.hub import HubFile
from fewshot.encoders.registry import FAMILIES
from fewshot.errors import check_choice
from fewshot.progress import Progress
from fewshot.runtime.compiled import Compiled


class Layer(NamedTuple):
    """Features that some mappers read, and the rest of the network from there."""

    features: Tensor  # [1, channels, height, width]
    read: Callable[[Tensor], Tensor]
    sources: Tensor | None = None  # [places, places]: where each one's content came from, if some hold others'


class Regions(NamedTuple):
    """Parts of one image, read in one pass."""

    features: Tensor  # [regions, dim]
    attention: Tensor | None = None  # [regions, patches]: where each looks
    patches: Tensor | None = None  # [patches, width]


class Network(nn.Module, ABC):
    """Normalised pixels [images, 3, size, size] to sets [images, mappers, dim], by way of `backbone` and `head`."""

    dim: int
    mapper_names: list[str]
    mapper_rows: list[list[int]]  # how the mappers are laid out on a page
    technique: str  # the quick way to make saliency maps that suits it best: see benchmarks/saliency.py
    boxes: Tensor | None = None  # [mappers, 4], if each reads a window of the image
    parts: dict[str, slice] = {}  # noqa: RUF012  (of the backbone's vectors; each has a centre and a map in the head)
    prefers_int8 = False  # even to bf16
    reads_regions = False
    reads_patches = False
    reads_text = False

    @classmethod
    @abstractmethod
    def from_card(cls, card: Card, progress: Progress | None = None) -> Self:
        """In fp32 on the CPU, before the checkpoint's weights are loaded. It checks the card's architecture."""

    @classmethod
    def card_for(cls, name: str) -> Card:
        """For a family with a prefix."""
        raise NotImplementedError

    @classmethod
    def downloads(cls, card: Card) -> list[HubFile]:
        """What `from_card` will fetch, where that is known."""
        return []

    @abstractmethod
    def backbone(self, pixels: Tensor) -> Tensor:
        """The costly part, which is cached: [images, mappers, width]."""

    def head(self, features: Tensor) -> Tensor:
        """What is fitted on top of the backbone's features."""
        return features

    def head_weights(self) -> list[str]:
        return [f"{part}_{kind}" for part in self.parts for kind in ("centre", "map")]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.backbone(pixels))

    def pooled(self, pixels: Tensor) -> Tensor:
        """The one vector that the backbone would give without mappers: [images, width]."""
        return self(pixels)[:, 0]

    @abstractmethod
    def prepare(self, dtype: torch.dtype, int8: bool = False) -> None:
        """Turn into the quickest form for inference, for good. Gradients still reach the pixels, by way of floats."""

    def compiled(self) -> list[Compiled]:
        """The parts of `backbone` that `prepare` handed to another runtime."""
        return []

    @abstractmethod
    def attention(self, pixels: Tensor) -> list[Tensor]:
        """Per mapper, how much it attends to each position: [images, height, width], summing to 1."""

    @abstractmethod
    def layers(self, pixels: Tensor) -> list[list[Layer]]:
        """For one image, the layers that each mapper reads. Mappers that share a layer share its object."""

    def regions(self, pixels: Tensor, boxes: Tensor) -> Regions:
        """With `reads_regions`: a vector like a mapper's for each of `boxes` [regions, 4], of one image."""
        raise NotImplementedError

    def patches(self, pixels: Tensor) -> Tensor:
        """With `reads_patches`: what each place of a square grid looks like, [images, patches, width]."""
        raise NotImplementedError

    def text_reader(self) -> Callable[[str], Tensor]:
        """With `reads_text`: a function from a sentence to a unit vector, whose product with an image's `meaning` says
        how well it fits. It is large, and seldom needed, so it isn't kept.
        """
        raise NotImplementedError

    def meanings_in(self, pixels: Tensor, boxes: Tensor) -> Tensor:
        """With `reads_text`: what each of `boxes` shows, in the space of sentences: [images, boxes, width]."""
        raise NotImplementedError

    def meaning(self, vectors: Tensor) -> Tensor:
        """With `reads_text`: mappers' vectors [..., dim], on the CPU, as unit vectors in the space of sentences."""
        raise NotImplementedError


def network_class(family: str) -> type[Network]:
    check_choice("family of encoders", family, FAMILIES)
    module, _, name = FAMILIES[family].network.partition(":")
    return getattr(import_module(f"fewshot.encoders.{module}"), name)


def build_network(card: Card, progress: Progress | None = None) -> Network:
    return network_class(card.architecture["family"]).from_card(card, progress)
