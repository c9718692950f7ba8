"""Class names as evidence, and how far the examples bear them out."""

import torch
from torch import Tensor

from fewshot.learner.lesson import Lesson, centred
from fewshot.learner.parameters import Parameters, Terms

# These only put the terms on a scale of about 1. The fitted coefficients decide what they count for.
_UNIT = 1 / 30  # of SigLIP's cosine: about what a right name leads a wrong one by
_USUAL_COSINE, _COSINE_RANGE = 0.1, 0.05
_MOST_BEATEN, _SIGNIFICANT, _USUAL_NOISE, _LEAST_NOISE = 3.0, 3.0, 0.22, 0.003


def name_strength(cosines: Tensor) -> Tensor:
    """A photo's cosine with a name, against that of a usual member."""
    return (cosines - _USUAL_COSINE) / _COSINE_RANGE


class Names:
    """The names' logits, and in `terms` and `class_terms` what the examples show of them.

    A correction is a photo that the names got wrong, so it says little against them. What counts is therefore by how
    much a name is beaten, and not whether it is, and the terms weigh more the more classes have an example.
    """

    def __init__(self, lesson: Lesson, parameters: Parameters, terms: Terms) -> None:
        self._parameters, self._filled, self._is_named = parameters, lesson.filled, lesson.names is not None
        classes, filled = lesson.classes, lesson.filled
        means = lesson.class_means(lesson.name_cosines(lesson.examples))  # [classes, names]

        # Some names fit every photo better than others do. A share of that is taken off.
        pile_weight = parameters.positive("pile_in_names", terms) * classes * terms["pile_size"]
        total = means.sum(0) + (0 if lesson.pile is None else pile_weight * lesson.name_cosines(lesson.pile).mean(0))
        self._offsets = parameters.share("name_centring", terms) * total / (classes + pile_weight)

        is_own = torch.eye(classes, dtype=torch.bool)
        leads = self._leads(means)
        own_lead = leads.diagonal() * filled
        beaten = (leads.masked_fill(is_own, -torch.inf).amax(1) - leads.diagonal()).clamp(0, _MOST_BEATEN) * filled
        count, coverage = filled.sum().clamp(min=1), filled.sum() / classes
        strength = name_strength(means.diagonal()) * filled
        own = {"own_lead": own_lead, "own_beaten": beaten, "own_strength": strength}
        self.class_terms = {term: values * coverage for term, values in own.items()}
        # A few examples don't speak for many names, so a class with none counts as a share of a neutral one.
        voices = count + 0.5 + parameters.share("bare_voice", terms) * (~filled).sum()

        table = centred(means[filled]) / _UNIT
        table, is_own = table - table.sum(0) / classes, is_own[filled]
        # How far the right pairing of names and classes stands above a random one, in deviations.
        significance = table[is_own].sum() / count * (count - 1).clamp(min=1).sqrt()
        significance = significance / (table.square().sum() / (count * classes) + 1e-4).sqrt()
        noise = table[~is_own].square().sum() / (count * (classes - 1)).clamp(min=1)
        self.terms: dict[str, Tensor | float] = {
            "named": float(self._is_named),
            "one_pair": float(classes == 2 and bool(filled.all())),  # which half of all names fit by chance
            "name_lead": own_lead.sum() / voices / 2,
            "names_beaten": beaten.sum() / (classes + 0.5),
            "name_strength": strength.sum() / voices,
            "name_significance": (significance / _SIGNIFICANT).tanh() * coverage,
            "name_noise": ((noise + _LEAST_NOISE) / _USUAL_NOISE).log() / 2 * coverage,
        }
        if not self._is_named:
            self.terms = dict.fromkeys(self.terms, 0.0)

    def trust(self, terms: Terms) -> Tensor:
        """How far each class's name counts, from 0 to 1. A class with no example has nothing else."""
        trust = self._parameters.share("name_trust", {**terms, **self.class_terms})
        return torch.where(self._filled, trust, 1.0) * self._is_named

    def weights(self, terms: Terms) -> Tensor:
        """[classes], for `logits`."""
        return self._parameters.positive("name_weight", terms) * self.trust(terms)

    def logits(self, cosines: Tensor, weights: Tensor) -> Tensor:
        """[photos, classes], from the photos' cosines with the names."""
        return centred(weights * self._leads(cosines))

    def _leads(self, cosines: Tensor) -> Tensor:
        return centred(cosines - self._offsets) / _UNIT
