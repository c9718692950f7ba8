"""What episodes to draw, and from which images. Loads no torch, so that a bad request is refused at once."""

from collections import Counter
from dataclasses import dataclass, fields, replace

from fewshot.data.dataset import no_usable_image
from fewshot.data.labelled import Labelled
from fewshot.errors import InputError
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Photo
from fewshot.photos.thumbnails import problems
from fewshot.progress import Progress, counted
from fewshot.tasks.settings import TaskSettings

LIMITS = {"way": (2, 200), "shot": (1, 100), "queries": (1, 100), "episodes": (1, 100_000), "seed": (0, 2**32 - 1)}
MAX_IMAGES = 100_000  # their features are held in memory
MAX_DRAWS = 50_000_000  # episodes × way × (shot + queries)

_NAMED = 20  # classes in one message


@dataclass(frozen=True)
class Plan:
    """`episodes` tasks of `way` classes, with `shot` examples and `queries` queries of each."""

    way: int = 5
    shot: int = 1
    queries: int = 15
    episodes: int = 2_000
    seed: int = 0

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            (low, high), value = LIMITS[name], getattr(self, name)
            if not low <= value <= high:
                raise InputError(f"“{name}” is from {low:,} to {high:,}, not {value:,}.")
        if (draws := self.episodes * self.way * self.size) > MAX_DRAWS:
            raise InputError(f"These episodes hold {draws:,} images in all, over the limit of {MAX_DRAWS:,}.")

    @classmethod
    def for_data(
        cls, data: Labelled, shot: int, episodes: int, seed: int = 0, way: int | None = None, queries: int | None = None
    ) -> "Plan":
        """Where `way` or `queries` isn't given, as near to the papers' 5 and 15 as the data can meet."""
        least = shot + (queries or 1)
        sizes = [size for size in Counter(data.labels).values() if size >= least] or [least]
        way = way or min(cls.way, max(len(sizes), 2))
        return cls(way, shot, queries or min(cls.queries, min(sizes) - shot), episodes, seed)

    @property
    def size(self) -> int:
        return self.shot + self.queries

    def small_classes(self, data: Labelled) -> dict[str, int]:
        return {label: count for label, count in Counter(data.labels).items() if count < self.size}

    def fit(self, data: Labelled, skip_small: bool = False) -> Labelled:
        """The images that the episodes are drawn from. A class that is too small is refused, or else left out."""
        if small := self.small_classes(data):
            named = [f"“{label}” has {count}" for label, count in list(small.items())[:_NAMED]]
            named += [f"and {len(small) - _NAMED:,} more are too small"] * (len(small) > _NAMED)
            need = f"Each class needs {self.size} different images ({self.shot} as examples, {self.queries} as queries)"
            if not skip_small:
                raise InputError(f"{need}, but {', '.join(named)}. Ask for fewer, or leave out the small classes.")
            data = data.take(index for index, label in enumerate(data.labels) if label not in small)
            data.problems.append(f"{need}, so these were left out: {', '.join(named)}.")
        if (classes := len(set(data.labels))) < self.way:
            enough = f" with at least {self.size} images" if small else ""
            raise InputError(f"An episode needs {self.way} classes, but the data has {classes}{enough}.")
        return data


def usable(data: Labelled, progress: Progress | None = None) -> Labelled:
    """The images that open, each once: a copy could otherwise be both an example and a query."""
    if len(data.photos) > MAX_IMAGES:
        raise InputError(f"{len(data.photos):,} images are over the limit of {MAX_IMAGES:,}. Use fewer per class.")
    first: dict[str, int] = {}
    messages = []
    for index, fault in enumerate(counted(problems(data.photos, _open), len(data.photos), progress)):
        if fault:
            messages.append(str(fault))
        elif (twin := first.setdefault(data.photos[index].digest, index)) != index:
            other = f" (class “{data.labels[twin]}”)" * (data.labels[twin] != data.labels[index])
            messages.append(copy_message(data.photos[index].name, data.photos[twin].name + other))
    kept = data.take(first.values())
    lost = sorted(set(data.labels) - set(kept.labels))
    kept.problems += [*messages, *(no_usable_image(label) for label in lost)]
    return kept


def copy_message(name: str, original: str) -> str:
    return f"{name}: a copy of {original}, so it is not used."


def _open(photo: Photo) -> None:
    """Also notes the digest, while the content is at hand."""
    load_image(pinned := photo.pinned(), at_least=64)
    photo.known_digest = pinned.digest


@dataclass(frozen=True)
class Extras:
    """What the classifier has beyond the papers. Episodes leave it out unless asked, so that their figures compare."""

    names: bool = False
    ridge: bool = False
    refine: bool = False

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        return "".join(f" + {name}" for name, is_on in vars(self).items() if is_on)

    def settings(self, base: TaskSettings) -> TaskSettings:
        """Those under which a task gets an episode's answers. Every query is of some class, so none is refused."""
        learning = "ridge" if self.ridge else "prototype"
        return replace(base, use_names=self.names, learning=learning, refine=self.refine, keep=1.0)


NO_EXTRAS = Extras()
