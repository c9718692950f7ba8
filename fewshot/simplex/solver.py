"""Fit a simplex of up to three vertices to each image's crop features (Bendou et al., 2022, section 3.1).

Minimises |WV - X|² + c Σ|V_k - mean V|², with c = Nλ / ((K - 1)(1 - λ)) as in the authors' code, by turns
in W and V. Both steps are exact, so the objective never rises. The vertices are mixtures of the crops, so
all rounds run on the crops' inner products, whatever the features' length.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

MAX_VERTICES = 3
ROUNDS = 12
_TINY = 1e-12
_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


class Fit(NamedTuple):
    mixture: Tensor  # [images, K, crops]: the vertices are mixture @ features
    weights: Tensor  # [images, crops, K]; each row is non-negative and sums to 1
    error: Tensor  # [images]: the mean squared distance from a crop to its place in the simplex
    objective: Tensor  # [images]: the error plus the penalty, per crop


def penalty(crops: int, k: int, lam: float) -> float:
    return crops * lam / (max(k - 1, 1) * (1 - lam))


def fit_simplices(features: Tensor, lam: float, sizes: tuple[int, ...] = (1, 2, 3), rounds: int = ROUNDS) -> list[Fit]:
    """One fit of features [images, crops, dim] for each number of vertices in `sizes`."""
    centred = features - features.mean(1, keepdim=True)
    gram = (centred @ centred.mT).numpy()
    spread = np.einsum("bnn->b", gram)
    fits = []
    for k in sizes:
        crops = gram.shape[1]
        regulariser = (penalty(crops, k, lam) * (np.eye(k) - 1 / k)).astype(gram.dtype)
        mixture = _farthest_crops(gram, k)  # [images, K, crops]: the vertices are mixture @ centred
        products = mixture @ gram
        for _ in range(rounds if k > 1 else 1):
            weights = nearest_weights(products @ mixture.mT, products)
            # The last term keeps an unused vertex solvable at λ = 0, and is too small to move a used one.
            mixture = np.linalg.inv(weights @ weights.mT + regulariser + 1e-6 * np.eye(k, dtype=gram.dtype)) @ weights
            products = mixture @ gram
        among = products @ mixture.mT
        error = spread - 2 * (weights * products).sum((1, 2)) + (weights @ weights.mT * among).sum((1, 2))
        error = error.clip(min=0)
        objective = error + (regulariser * among).sum((1, 2))
        mixture += (1 - mixture.sum(2, keepdims=True)) / crops  # puts the mean back
        fits.append(Fit(*map(torch.from_numpy, (mixture, weights.mT, error / crops, objective / crops))))
    return fits


def _farthest_crops(gram: np.ndarray, k: int) -> np.ndarray:
    """One-hot starts: the crop farthest from the mean, then each time the one farthest from all before."""
    images = np.arange(len(gram))
    norms = np.einsum("bnn->bn", gram)
    mixture, distance = np.zeros((len(gram), k, gram.shape[1]), gram.dtype), norms
    for vertex in range(k):
        chosen = distance.argmax(1)
        mixture[images, vertex, chosen] = 1
        to_chosen = norms + norms[images, chosen, None] - 2 * gram[images, chosen]
        distance = np.minimum(distance, to_chosen) if vertex else to_chosen
    return mixture


def nearest_weights(among: np.ndarray, products: np.ndarray) -> np.ndarray:
    """The weights [images, K, crops] of the simplex's point nearest to each crop.

    `among` [images, K, K] holds the vertices' inner products, and `products` those with the crops.
    """
    k = among.shape[1]
    if k == 1:
        return np.ones_like(products)
    # Edge e runs from vertex e to the next. `along` is a crop's offset from its start, dotted with it.
    starts, ends = ([0], [1]) if k == 2 else ([0, 1, 2], _NEXT)
    own, across = among[:, starts, starts, None], among[:, starts, ends, None]
    length = np.maximum(own + among[:, ends, ends, None] - 2 * across, _TINY)
    along = products[:, ends] - products[:, starts] + (own - across)
    step = (along / length).clip(0, 1)
    if k == 2:
        return np.concatenate([1 - step, step], 1)

    cost = own - 2 * products + step * (step * length - 2 * along)
    first = (cost[:, 0] <= cost[:, 1]) & (cost[:, 0] <= cost[:, 2])
    second = ~first & (cost[:, 1] <= cost[:, 2])
    best = np.stack([first, second, ~(first | second)], 1)
    moved = best * step
    on_edge = best - moved + moved[:, _LAST]

    # Inside the triangle, solve for the offsets along its two edges from vertex 0.
    a, b = length[:, 0], length[:, 2]
    ab = (a + b - length[:, 1]) / 2
    u, v = along[:, 0], b - along[:, 2]
    area = a * b - ab * ab
    solid = area > 1e-5 * a * b
    area = np.where(solid, area, 1)
    w1, w2 = (b * u - ab * v) / area, (a * v - ab * u) / area
    inner = np.stack([1 - w1 - w2, w1, w2], 1)
    return np.where((solid & (inner.min(1) >= 0))[:, None], inner, on_edge)
