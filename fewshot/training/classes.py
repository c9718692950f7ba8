"""Which classes are trained on and which are held back for validation. Loads no torch."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping

from fewshot.data.labelled import Labelled
from fewshot.errors import InputError
from fewshot.evaluation.plan import usable
from fewshot.progress import Progress

MIN_CLASSES = 2  # on each side
MIN_IMAGES = 2  # a class: an example and a query
VALIDATION_SHARE = 0.25
_CHECKED = 1000  # images, before a run starts


def divide(parts: Mapping[str, Labelled], seed: int = 0) -> tuple[Labelled, Labelled]:
    """Training and validation images, with no class in both. A test part is never used.

    Without a validation part, a quarter of the classes are held back.
    """
    source = parts.get("train") or parts.get("all")
    if source is None:
        raise InputError(f"The data has only {' and '.join(parts)}. It needs a train part, or plain class folders.")
    if "val" in parts:
        if shared := sorted(set(source.labels) & set(parts["val"].labels)):
            raise InputError(
                f"The class “{shared[0]}” is in both train and val ({len(shared):,} in all). Validation measures "
                "classes that training never saw: give val other classes, or leave it out to have some held back."
            )
        return with_enough_images(source, "Training"), with_enough_images(parts["val"], "Validation")
    source = with_enough_images(source, "Training, with some classes held back for validation,", 2 * MIN_CLASSES)
    names = sorted(set(source.labels))
    count = max(round(len(names) * VALIDATION_SHARE), min(5, len(names) // 2))
    held = set(random.Random(seed).sample(names, count))
    train = source.take(index for index, label in enumerate(source.labels) if label not in held)
    return train, source.take(index for index, label in enumerate(source.labels) if label in held)


def with_enough_images(data: Labelled, purpose: str, least: int = MIN_CLASSES) -> Labelled:
    """Without the classes that are too small, each of which gets a message. Refuses too few classes."""
    counts = Counter(data.labels)
    kept = data.take(index for index, label in enumerate(data.labels) if counts[label] >= MIN_IMAGES)
    kept.problems += [f"The class “{label}” has only one image." for label, n in counts.items() if n < MIN_IMAGES]
    if (found := len(set(kept.labels))) < least:
        raise InputError(
            f"{purpose} needs at least {least} classes with {MIN_IMAGES} or more readable images each. "
            f"This data has {found}."
        )
    return kept


def thin(data: Labelled, total: int | None, per_class: int | None, seed: int) -> Labelled:
    """A random choice within both limits, as even over the classes as they allow, grouped by class.

    Where the limit would leave under six images a class, whole classes are left out instead.
    """
    rng, members = random.Random(seed), defaultdict(list)
    for index, label in enumerate(data.labels):
        members[label].append(index)
    groups = [rng.sample(group, min(len(group), per_class or len(group))) for group in members.values()]
    if total is not None:
        rng.shuffle(groups)
        total = max(total, 6 * MIN_CLASSES)
        turns = [(rank // 6 and rank, place, rank) for place, g in enumerate(groups) for rank in range(len(g))]
        counts = Counter(place for _, place, _ in sorted(turns)[:total])
        groups = [group[: counts[place]] for place, group in enumerate(groups) if counts[place] >= MIN_IMAGES]
    return data.take(index for group in groups for index in group)


def check_images(parts: Mapping[str, Labelled], seed: int = 0, progress: Progress | None = None) -> list[str]:
    """Refuses data that is too little once bad files and copies are out, and returns what is passed over.

    Of a large set it opens only each class's first images. The trainer names any other bad file.
    """
    used = {name: data for name, data in parts.items() if name != "test" or len(parts) == 1}
    each = max(_CHECKED // max(sum(len(set(data.labels)) for data in used.values()), 1), 2 * MIN_IMAGES)
    checked = {name: usable(data.first(each), progress) for name, data in used.items()}
    try:
        divided = divide(checked, seed)
    except InputError as error:
        raise InputError(
            " ".join([str(error), *(one for data in checked.values() for one in data.problems[:2])])
        ) from error
    return list(dict.fromkeys(problem for data in divided for problem in data.problems))
