"""Classify images from one example per class, and see why.

Names are imported on first use, so that `import fewshot` doesn't load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fewshot.classifier.estimator import Classifier as Classifier
    from fewshot.encoders.loading import load_encoder as load_encoder
    from fewshot.errors import DownloadError as DownloadError
    from fewshot.errors import FewshotError as FewshotError
    from fewshot.errors import InputError as InputError
    from fewshot.evaluation.comparing import evaluate as evaluate
    from fewshot.explain.saliency import mapper_saliency as mapper_saliency
    from fewshot.finder.finder import Finder as Finder
    from fewshot.outlines.candidates import boxes_at as boxes_at
    from fewshot.photos.decoding import load_image as load_image
    from fewshot.photos.sources import crop as crop
    from fewshot.pile.pile import Pile as Pile
    from fewshot.simplex.objects import find_objects as find_objects

__version__ = "0.8.0"

_MODULES = {
    "Classifier": "classifier.estimator",
    "DownloadError": "errors",
    "FewshotError": "errors",
    "Finder": "finder.finder",
    "InputError": "errors",
    "Pile": "pile.pile",
    "boxes_at": "outlines.candidates",
    "crop": "photos.sources",
    "evaluate": "evaluation.comparing",
    "find_objects": "simplex.objects",
    "load_encoder": "encoders.loading",
    "load_image": "photos.decoding",
    "mapper_saliency": "explain.saliency",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'fewshot' has no attribute {name!r}")
    return getattr(import_module(f"fewshot.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
