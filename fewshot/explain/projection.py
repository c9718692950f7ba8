"""Layouts in two or three dimensions that keep alike things close: t-SNE, or PCA."""

import numpy as np
import torch
from scipy.sparse.linalg import eigsh
from sklearn.manifold import TSNE
from torch import Tensor

from fewshot.errors import InputError
from fewshot.explain import MAX_POINTS

LAYOUTS = ("t-SNE", "PCA")

_FEWEST_FOR_TSNE = 5
_DENSE_UP_TO = 300  # points; above it only the leading axes are solved for


def distances_from(scores: Tensor) -> Tensor:
    """Symmetric distances from [n, n] scores, where higher is closer: 1 − cosine for a cosine."""
    own = scores.diagonal()
    return ((own[:, None] + own) - (scores + scores.T)).mul_(0.5).clamp_(min=0)


def layout(distances: Tensor, kind: str = "t-SNE", dims: int = 2, perplexity: float = 30, seed: int = 0) -> np.ndarray:
    """[points, dims]. `distances` [points, points] are taken as squared lengths, as 1 − cosine is."""
    count = len(distances)
    if kind not in LAYOUTS or dims not in (2, 3):
        raise InputError(f"A layout is {' or '.join(LAYOUTS)} in 2 or 3 dimensions, not {kind!r} in {dims}.")
    if not 2 <= count <= MAX_POINTS:
        raise InputError(f"A map has 2 to {MAX_POINTS:,} points, not {count:,}.")
    axes = _principal_axes(distances, dims)
    if kind == "PCA" or count < _FEWEST_FOR_TSNE or not axes.any():
        return axes
    # Started from the principal axes, t-SNE keeps the large-scale shape and settles in half its usual steps.
    start = 1e-4 * (axes / axes[:, 0].std() + 0.05 * np.random.default_rng(seed).standard_normal(axes.shape))
    solver = TSNE(
        dims,
        perplexity=min(perplexity, (count - 1) / 3),
        metric="precomputed",
        init=start.astype(np.float32),
        max_iter=500,
        learning_rate=max(count / 48, 3),  # scikit-learn's rule, but its floor of 50 scatters a small map
        angle=0.5 if count <= 2_000 and dims == 2 else 0.8,
        random_state=seed,
    )
    return solver.fit_transform(distances.sqrt().numpy())


def _principal_axes(distances: Tensor, dims: int) -> np.ndarray:
    """PCA from distances alone (classical scaling), so that it serves set metrics too."""
    means, count = distances.mean(0), len(distances)
    gram = (means[:, None] + (means - means.mean())).sub_(distances).mul_(0.5)
    axes = np.zeros((count, dims), np.float32)
    if distances.max() < 1e-6:
        return axes
    if count <= _DENSE_UP_TO:
        values, vectors = torch.linalg.eigh(gram.double())
    else:
        start = np.random.default_rng(0).standard_normal(count)
        values, vectors = map(torch.from_numpy, eigsh(gram.numpy(), dims, which="LA", v0=start, tol=1e-4))
    leading = (vectors * values.clamp(min=0).sqrt()).flip(1)[:, :dims]
    signs = leading.gather(0, leading.abs().argmax(0, keepdim=True)).sign()  # an axis has no direction of its own
    axes[:, : leading.shape[1]] = (leading * signs).numpy()
    return axes
