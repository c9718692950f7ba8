"""Local corrections: what is still wrong about an example is put right for it, and for photos that are like it."""

import torch
from torch import Tensor
from torch.overrides import wrap_torch_function

from fewshot.runtime.kernels import linear

MOST_CORRECTIONS = 512  # beyond these, the examples with the least to correct are left out


class Corrections:
    """Kernel regression from unit `vectors` [rows, dim] to their `residuals` [rows, outputs].

    Row i reaches a photo by exp(narrowness[i] × (cosine − 1)). A row with no residual holds its surroundings still,
    the more so the lower its penalty.
    """

    def __init__(self, vectors: Tensor, residuals: Tensor, narrowness: Tensor, penalties: Tensor) -> None:
        rows = residuals.abs().amax(1).argsort(descending=True, stable=True)[:MOST_CORRECTIONS]
        self._vectors, self._narrowness = vectors[rows], narrowness.expand(len(vectors))[rows]
        kernel = self._kernel(self._vectors) if len(rows) else torch.zeros(0, 0)
        self._duals = torch.linalg.solve(kernel + penalties.expand(len(vectors))[rows].diag(), residuals[rows])

    def at(self, vectors: Tensor) -> Tensor:
        """[photos, outputs]."""
        if not len(self._vectors):
            return vectors.new_zeros(vectors.shape[0], self._duals.shape[1])
        return self._kernel(vectors) @ self._duals

    def _kernel(self, vectors: Tensor) -> Tensor:
        return reach(linear(vectors, self._vectors), self._narrowness)


@wrap_torch_function(lambda cosines, narrowness: (cosines,))  # so that saliency can give it a gradient of its own
def reach(cosines: Tensor, narrowness: Tensor) -> Tensor:
    """The kernel: 1 for a row's own photo, and falling with the cosine."""
    return (narrowness * (cosines.clamp(max=1) - 1)).exp()
