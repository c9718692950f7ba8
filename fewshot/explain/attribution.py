"""Where in an image a mapper's term comes from, by each technique. Captum does the attribution.

No hook is ever put on the encoder's network, which browsers share.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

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
SMOOTHING = 0.04  # of the side, for every map
STEPS = 4  # of Gauss-Legendre quadrature, which is enough on the short path from the blurred image
NOISY_COPIES = 8
NOISE = 0.1  # of the range of a pixel


def blurred(images: Tensor, share: float = BLUR) -> Tensor:
    """A Gaussian blur of square [..., side, side] images, whose sigma is `share` of the side."""
    side = images.shape[-1]
    steps = torch.arange(side) / side
    kernel = F.normalize((-0.5 * ((steps[:, None] - steps) / share).clamp(-6, 6) ** 2).exp(), p=1, dim=1)
    return kernel @ images @ kernel.T


def attribute(
    encoder: Encoder,
    pixels: Tensor,
    terms: Terms,
    technique: str,
    signed: bool = False,
    progress: Progress | None = None,
) -> Tensor:
    """A map for each term over uint8 `pixels`: [terms, size, size]. Unless `signed`, evidence against is dropped.

    A map's mean is the total that it attributes, so maps from layers of different sizes can be added.
    """
    maps = []
    with torch.inference_mode(False), torch.enable_grad():
        raw = _TECHNIQUES[technique](encoder, pixels[None] / 255, terms)
        for _ in counted(terms.mappers, len(terms.mappers), progress):
            with encoder.lock(), memory_guard():  # a term at a time, so that other browsers get their turn
                cells = next(raw).detach().float().cpu()
            smooth = blurred(cells, SMOOTHING) * cells.numel()
            maps.append(F.interpolate(smooth[None], encoder.size, mode="bicubic")[0, 0])
    return torch.stack(maps) if signed else torch.stack(maps).relu()


# Each technique yields, for each term, [1, height, width] at whatever size it works.


class _OnePass:
    """Stands in for captum's gradient function, so that all terms share one forward pass over the same inputs."""

    def __init__(self) -> None:
        self.pass_: tuple[Tensor, Tensor] | None = None

    def __call__(self, forward_fn: Callable[[Tensor], Tensor], inputs: Any, target_ind: int, *_: Any, **__: Any) -> Any:
        if self.pass_ is None:
            leaf = inputs[0].detach().requires_grad_()
            self.pass_ = leaf, forward_fn(leaf).sum(0)
        return torch.autograd.grad(self.pass_[1][target_ind], self.pass_[0], retain_graph=True)


def _each_term(method: Any, inputs: Tensor, terms: Terms, **options: Any) -> Iterator[Tensor]:
    method.gradient_func = _OnePass()
    for term in range(len(terms.mappers)):
        yield method.attribute(inputs.requires_grad_(), target=term, **options)


def _of_pixels(encoder: Encoder, terms: Terms) -> Callable[[Tensor], Tensor]:
    return lambda pixels: terms(encoder.network(encoder.normalise(pixels)))


def _gradient(encoder: Encoder, pixels: Tensor, terms: Terms) -> Iterator[Tensor]:
    """Simonyan et al., 2014: the largest absolute gradient over the colour channels."""
    for gradients in _each_term(Saliency(_of_pixels(encoder, terms)), pixels, terms):
        yield gradients.amax(1).mean(0, keepdim=True)


def _smoothgrad(encoder: Encoder, pixels: Tensor, terms: Terms) -> Iterator[Tensor]:
    """Smilkov et al., 2017. Captum's NoiseTunnel would draw from the global random state."""
    noise = torch.randn(NOISY_COPIES, *pixels.shape[1:], generator=torch.Generator().manual_seed(0))
    return _gradient(encoder, pixels + NOISE * noise, terms)


def _integrated_gradients(encoder: Encoder, pixels: Tensor, terms: Terms) -> Iterator[Tensor]:
    """Sundararajan et al., 2017. From a black image, dark things could never count."""
    method = IntegratedGradients(_of_pixels(encoder, terms))
    for attributions in _each_term(method, pixels, terms, baselines=blurred(pixels), n_steps=STEPS):
        yield attributions.sum(1)


def _attention(encoder: Encoder, pixels: Tensor, terms: Terms) -> Iterator[Tensor]:
    maps = encoder.network.attention(encoder.normalise(pixels))
    yield from (maps[mapper] for mapper in terms.mappers)


def _conserved(terms: Terms, read: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    with Conserving():
        return terms(read(features))


def _summed(maps: Iterable[Tensor]) -> Tensor:
    """Maps [1, height, width] of several layers, on the first one's grid, each keeping its total."""
    first, *others = (one.float() for one in maps)
    fitted = (
        F.interpolate(one[None], first.shape[1:], mode="bilinear")[0] * one.numel() / first.numel() for one in others
    )
    return sum(fitted, first)


def _hirescam(encoder: Encoder, pixels: Tensor, terms: Terms) -> Iterator[Tensor]:
    """Draelos and Carin, 2020: features times their gradient, place by place. See `conserving` for the gradient."""
    layers, methods = encoder.network.layers(encoder.normalise(pixels)), {}

    def of_layer(layer: Layer, term: int) -> Tensor:
        if layer.read not in methods:
            methods[layer.read] = InputXGradient(partial(_conserved, terms, layer.read))
            methods[layer.read].gradient_func = _OnePass()
        return methods[layer.read].attribute(layer.features.requires_grad_(), target=term).float().sum(1)

    for term, mapper in enumerate(terms.mappers):
        yield _summed(of_layer(layer, term) for layer in layers[mapper])


def _grad_cam(encoder: Encoder, pixels: Tensor, terms: Terms) -> Iterator[Tensor]:
    """Selvaraju et al., 2017: features times their gradient's mean over all places."""
    layers, tap = encoder.network.layers(encoder.normalise(pixels)), nn.Identity()

    def of_layer(layer: Layer, term: int) -> Tensor:
        method = LayerGradCam(lambda x: _conserved(terms, layer.read, tap(x).to(encoder.dtype)), tap)
        return method.attribute(layer.features.float().requires_grad_(), target=term)[0]

    for term, mapper in enumerate(terms.mappers):
        yield _summed(of_layer(layer, term) for layer in layers[mapper])


_TECHNIQUES = {
    "hirescam": _hirescam,
    "grad-cam": _grad_cam,
    "integrated-gradients": _integrated_gradients,
    "gradient": _gradient,
    "smoothgrad": _smoothgrad,
    "attention": _attention,
}
