"""All the answers of a task of 20,000 photos after one correction, once they are encoded.

Encoding that many would take long, so the cache is filled with miniImageNet's test photos, many times over with noise.
"""

import os
import tempfile
from dataclasses import replace
from itertools import cycle, islice

import torch

from benchmarks.common import Peak, arguments, class_names, header, load_part, row, seconds
from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import load_encoder
from fewshot.encoders.streams import collect
from fewshot.photos.sources import Photo, content_digest
from fewshot.runtime.memory import collect_less_often
from fewshot.storage.cache import FEATURES, cache_key
from fewshot.tasks.task import MAX_IMAGES, Task

NOISE, CORRECTIONS = 0.01, 7


def many_photos(encoder: Encoder, real: list[Photo], features: torch.Tensor) -> list[Photo]:
    photos = []
    for number, (photo, own) in enumerate(islice(cycle(zip(real, features, strict=True)), MAX_IMAGES)):
        photos.append(Photo(f"{number}.jpg", photo.read, digest := content_digest(str(number).encode())))
        noisy = (own + NOISE * torch.randn_like(own)).half().numpy()
        FEATURES.put({cache_key(digest, encoder.backbone_fingerprint, None): noisy}, in_memory=False)
    return photos


def main() -> None:
    data, encoder = arguments(__doc__).parse_args().data, load_encoder()
    collect_less_often()  # as the app does
    (real, labels), names = load_part(data, "miniimagenet", "test"), class_names(data, "miniimagenet", "test")
    features = collect(encoder.backbone_stream(real), len(real), tuple(next(encoder.backbone_stream(real)).shape))  # type: ignore[union-attr]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEWSHOT_HOME"] = folder
        photos, memory = many_photos(encoder, real, features), Peak(os.getpid())
        header("20,000 photos, 20 names", "Seconds, median of 7", "Peak GB over the loaded encoder")
        before = memory.now()
        for refine in (False, True):
            task = Task("Large")
            task.settings = replace(task.settings, refine=refine)
            task.add_classes(names)
            task.add_queries(photos)

            def correct_and_answer(task: Task = task) -> None:
                index = 61 * len(task.examples)
                task.teach([task.queries[index]], names[labels[index]])
                list(Model.from_task(task, encoder).answers(photos))

            correct_and_answer()
            taken = seconds(correct_and_answer, CORRECTIONS)
            row("with `refine`" if refine else "without", f"{taken:.2f}", f"{memory.gigabytes - before:.2f}")


if __name__ == "__main__":
    main()
