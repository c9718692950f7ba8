"""What ten times the photos, the classes or the examples cost, once the photos are encoded."""

import os
from collections.abc import Callable
from functools import partial

from benchmarks.common import Peak, arguments, header, load_part, row, seconds
from fewshot.classifier.model import Model
from fewshot.classifier.review import review
from fewshot.encoders.loading import load_encoder
from fewshot.pile.pile import Pile


def main() -> None:
    photos, encoder = load_part(arguments(__doc__).parse_args().data, "miniimagenet", "test", 250)[0], load_encoder()
    photos = [photo for start in range(250) for photo in photos[start::250]]  # the 20 classes by turns
    encoder.encode(photos)

    def classify(queries: int = 500, classes: int = 20, examples: int = 200, refine: bool = False) -> Model:
        model = Model(encoder, refine=refine).fit(photos[:examples], [index % classes for index in range(examples)])
        model.predict(photos[-queries:])
        return model

    def sort(size: int) -> None:
        pile = Pile(photos[:size], encoder)
        pile.groups()
        pile.suggest(4)

    cases: dict[str, tuple[int, Callable[[int], object]]] = {
        "photos": (500, classify),
        "photos, with `refine`": (500, partial(classify, refine=True)),
        "photos in a pile: groups and questions": (500, sort),
        "classes": (20, lambda size: classify(classes=size)),
        "classes, with `refine`": (20, lambda size: classify(classes=size, refine=True)),
        "examples, and a check of their labels": (400, lambda size: review(classify(examples=size))),
    }
    memory = Peak(os.getpid())
    header("More", "From", "Seconds", "Ten times as many", "Ratio", "Its extra GB")
    for name, (size, work) in cases.items():
        few = seconds(partial(work, size), 3)
        memory.gigabytes = before = memory.now()
        many = seconds(partial(work, 10 * size), 3)
        row(name, size, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}", f"{memory.gigabytes - before:.1f}")


if __name__ == "__main__":
    main()
