"""Groups of alike photos, before anybody has named one."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster import hierarchy
from torch import Tensor

_SAMPLE = 1200  # photos that the groups are found on; the rest join the nearest
_MOST_GROUPS = 40


def find_groups(vectors: Tensor, count: int | None = None) -> list[list[int]]:
    """The rows of unit `vectors` in groups, largest first, each with its most typical first and its odd ones last.

    Ward's tree is cut into `count` groups or else, from two upwards, where the silhouette is best.
    """
    if len(vectors) < 3:
        return [[row] for row in range(len(vectors))] if count else [list(range(len(vectors)))] * bool(len(vectors))
    sample = vectors[:: math.ceil(len(vectors) / _SAMPLE)]
    distances = (1 - sample @ sample.T).clamp(min=0).fill_diagonal_(0)
    tree = hierarchy.ward(distances.sqrt().numpy()[np.triu_indices(len(sample), 1)])
    counts = [count] if count else range(2, max(min(_MOST_GROUPS, len(sample) // 4), 2) + 1)
    cuts = (F.one_hot(torch.from_numpy(hierarchy.fcluster(tree, one, "maxclust") - 1).long()).float() for one in counts)
    members = max(cuts, key=lambda cut: _silhouette(distances, cut))
    likeness, nearest = (vectors @ F.normalize(members.T @ sample, dim=-1).T).max(1)
    order = likeness.argsort(descending=True, stable=True)
    return sorted((order[nearest[order] == group].tolist() for group in nearest.unique()), key=len, reverse=True)


def _silhouette(distances: Tensor, members: Tensor) -> float:
    """For one-hot `members`. scikit-learn's would take a second to import, and as long again for forty cuts."""
    sums, sizes = distances @ members, members @ members.sum(0)
    own = (sums * members).sum(1) / (sizes - 1).clamp(min=1)
    other = (sums / members.sum(0) + 9 * members).amin(1)
    return float(((other - own) / torch.maximum(own, other).clamp(min=1e-9) * (sizes > 1)).mean())
