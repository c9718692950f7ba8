"""Where in an image a score comes from, by each technique. Captum does the attribution.

No hook is ever put on the encoder's network, which browsers share.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from captum.attr import InputXGradient, IntegratedGradients, LayerGradCam, Saliency
from torch import Tensor, nn

from fewshot.encoders.encoder import Encoder
from fewshot.encoders.network import Layer
from fewshot.explain.conserving import Conserving
from fewshot.matching.terms import Terms
from fewshot.progress import Progress, counted
from fewshot.runtime.devices import memory_guard

BLUR = 0.045  # of the image's side: what stands for "nothing here"
SMOOTHING = 0.03  # of the side, for every map
STEPS = 4  # of Gauss-Legendre quadrature, which is enough on the short path from the blurred image
NOISY_COPIES = 8
NOISE = 0.1  # of the range of a pixel


Readout = Callable[[Tensor], Tensor]  # from sets [images, mappers, dim] to [images, targets]


class Targets(NamedTuple):
    """The numbers that get a map each, such as a metric's terms or the parts of an answer."""

    of: Readout
    mappers: list[list[int]]  # those that each one reads

    @classmethod
    def of_terms(cls, terms: Terms) -> "Targets":
        return cls(terms, terms.mappers[:, None].tolist())


def blurred(images: Tensor, share: float = BLUR) -> Tensor:
    """A Gaussian blur of square [..., side, side] images, whose sigma is `share` of the side."""
    side = images.shape[-1]
    steps = torch.arange(side) / side
    kernel = F.normalize((-0.5 * ((steps[:, None] - steps) / share).clamp(-6, 6) ** 2).exp(), p=1, dim=1)
    return kernel @ images @ kernel.T


def attribute(
    encoder: Encoder,
    pixels: Tensor,
    targets: Targets,
    technique: str,
    signed: bool = False,
    progress: Progress | None = None,
) -> Tensor:
    """A map for each target over uint8 `pixels`: [targets, size, size]. Unless `signed`, evidence against is dropped.

    A map's mean is the total that it attributes, so maps from layers of different sizes can be added.
    """
    maps = []
    with torch.inference_mode(False), torch.enable_grad():
        raw = _TECHNIQUES[technique](encoder, pixels[None] / 255, targets)
        for _ in counted(targets.mappers, len(targets.mappers), progress):
            with encoder.lock(), memory_guard():  # one at a time, so that other browsers get their turn
                cells = next(raw).detach().float().cpu()
            smooth = blurred(cells, SMOOTHING) * cells.numel()
            maps.append(F.interpolate(smooth[None], encoder.size, mode="bicubic")[0, 0])
    return torch.stack(maps) if signed else torch.stack(maps).relu()


# Each technique yields, for each target, [1, height, width] at whatever size it works.


class _OnePass:
    """Stands in for captum's gradient function, so that all targets share one forward pass over the same inputs."""

    def __init__(self) -> None:
        self.pass_: tuple[Tensor, Tensor] | None = None

    def __call__(self, forward_fn: Callable[[Tensor], Tensor], inputs: Any, target_ind: int, *_: Any, **__: Any) -> Any:
        if self.pass_ is None:
            leaf = inputs[0].detach().requires_grad_()
            self.pass_ = leaf, forward_fn(leaf).sum(0)
        return torch.autograd.grad(self.pass_[1][target_ind], self.pass_[0], retain_graph=True, materialize_grads=True)


def _each_target(method: Any, inputs: Tensor, targets: Targets, **options: Any) -> Iterator[Tensor]:
    method.gradient_func = _OnePass()
    for target in range(len(targets.mappers)):
        yield method.attribute(inputs.requires_grad_(), target=target, **options)


def _of_pixels(encoder: Encoder, targets: Targets) -> Callable[[Tensor], Tensor]:
    return lambda pixels: targets.of(encoder.network(encoder.normalise(pixels)))


def _gradient(encoder: Encoder, pixels: Tensor, targets: Targets) -> Iterator[Tensor]:
    """Simonyan et al., 2014: the largest absolute gradient over the colour channels."""
    for gradients in _each_target(Saliency(_of_pixels(encoder, targets)), pixels, targets):
        yield gradients.amax(1).mean(0, keepdim=True)


def _smoothgrad(encoder: Encoder, pixels: Tensor, targets: Targets) -> Iterator[Tensor]:
    """Smilkov et al., 2017. Captum's NoiseTunnel would draw from the global random state."""
    noise = torch.randn(NOISY_COPIES, *pixels.shape[1:], generator=torch.Generator().manual_seed(0))
    return _gradient(encoder, pixels + NOISE * noise, targets)


def _integrated_gradients(encoder: Encoder, pixels: Tensor, targets: Targets) -> Iterator[Tensor]:
    """Sundararajan et al., 2017. From a black image, dark things could never count."""
    method = IntegratedGradients(_of_pixels(encoder, targets))
    for attributions in _each_target(method, pixels, targets, baselines=blurred(pixels), n_steps=STEPS):
        yield attributions.sum(1)


def _attention(encoder: Encoder, pixels: Tensor, targets: Targets) -> Iterator[Tensor]:
    maps = encoder.network.attention(encoder.normalise(pixels))
    yield from (_summed(maps[mapper] for mapper in mappers) for mappers in targets.mappers)


def _conserved(targets: Targets, read: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    with Conserving():
        return targets.of(read(features))


def _summed(maps: Iterable[Tensor]) -> Tensor:
    """Maps [1, height, width] of several layers, on the first one's grid, each keeping its total."""
    first, *others = (one.float() for one in maps)
    fitted = (
        F.interpolate(one[None], first.shape[1:], mode="bilinear")[0] * one.numel() / first.numel() for one in others
    )
    return sum(fitted, first)


def _by_layer(
    encoder: Encoder, pixels: Tensor, targets: Targets, of_layer: Callable[[Layer, int], Tensor]
) -> Iterator[Tensor]:
    """For each target, the sum of what `of_layer` gives for every layer that its mappers read."""
    layers = encoder.network.layers(encoder.normalise(pixels))
    for target, mappers in enumerate(targets.mappers):
        read = {layer.read: layer for mapper in mappers for layer in layers[mapper]}
        yield _summed(_credited(of_layer(layer, target).float(), layer) for layer in read.values())


def _credited(cells: Tensor, layer: Layer) -> Tensor:
    """A map [1, height, width] with each place's evidence handed to the places that it came from."""
    return cells if layer.sources is None else (cells.flatten(1) @ layer.sources).view_as(cells)


def _hirescam(encoder: Encoder, pixels: Tensor, targets: Targets) -> Iterator[Tensor]:
    """Draelos and Carin, 2020: features times their gradient, place by place. See `conserving` for the gradient."""
    methods = {}

    def of_layer(layer: Layer, target: int) -> Tensor:
        if layer.read not in methods:
            methods[layer.read] = InputXGradient(partial(_conserved, targets, layer.read))
            methods[layer.read].gradient_func = _OnePass()
        return methods[layer.read].attribute(layer.features.requires_grad_(), target=target).float().sum(1)

    return _by_layer(encoder, pixels, targets, of_layer)


def _grad_cam(encoder: Encoder, pixels: Tensor, targets: Targets) -> Iterator[Tensor]:
    """Selvaraju et al., 2017: features times their gradient's mean over all places."""
    tap = nn.Identity()

    def of_layer(layer: Layer, target: int) -> Tensor:
        method = LayerGradCam(lambda x: _conserved(targets, layer.read, tap(x).to(encoder.dtype)), tap)
        return method.attribute(layer.features.float().requires_grad_(), target=target)[0]

    return _by_layer(encoder, pixels, targets, of_layer)


_TECHNIQUES = {
    "hirescam": _hirescam,
    "grad-cam": _grad_cam,
    "integrated-gradients": _integrated_gradients,
    "gradient": _gradient,
    "smoothgrad": _smoothgrad,
    "attention": _attention,
}
