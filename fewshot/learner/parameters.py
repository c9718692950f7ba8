"""The learner's parameters, which benchmarks/fit_learner.py fits on simulated uses.

Each quantity, such as the weight of the names, is a linear function of a few *terms* that describe the task, such as
the share of its classes that have an example. checkpoints/learner.json has a coefficient for each term that counts.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from fewshot.storage.places import bundled
from fewshot.storage.records import parse_record

KIND, VERSION = "learner", 1
CONSTANT = "constant"  # the term that is always 1

Terms = Mapping[str, Tensor | float]  # a term may have a value for each example, class or query

_LARGEST_EXPONENT = 12


@dataclass(frozen=True)
class Parameters:
    coefficients: Mapping[str, Mapping[str, Tensor | float]]  # by quantity, and then by term

    def linear(self, quantity: str, terms: Terms) -> Tensor:
        """The sum of each of the quantity's coefficients times its term."""
        total: Tensor | float = 0.0
        for term, coefficient in self.coefficients[quantity].items():
            total = total + (coefficient if term == CONSTANT else coefficient * terms[term])
        return torch.as_tensor(total, dtype=torch.float32)

    def positive(self, quantity: str, terms: Terms) -> Tensor:
        """For a quantity whose logarithm is linear."""
        return self.linear(quantity, terms).clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).exp()

    def share(self, quantity: str, terms: Terms) -> Tensor:
        """For a quantity between 0 and 1, whose log-odds are linear."""
        return self.linear(quantity, terms).sigmoid()


def parameters_path() -> Path:
    return bundled("checkpoints") / "learner.json"


@cache
def shipped_parameters() -> Parameters:
    path = parameters_path()
    return Parameters(parse_record(KIND, VERSION, path.read_bytes(), str(path))["coefficients"])
