"""Whether a task gives the app's answers once it has left the app: as a file, a saved classifier, and ONNX.

Each task has its set's names, one example of each class, and the rest as its pile. The other forms answer one photo at
a time. `fewshot serve` opens a task's file in the same way as here. An answer is alike if its label and `known` are.
"""

import os
import random
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import OTHER_DOMAINS, SUITE, header, row
from benchmarks.sets import DataSet, load_sets, parser_for_sets
from fewshot.classifier.answers import Answer
from fewshot.classifier.model import Model
from fewshot.classifier.onnx_export import to_onnx
from fewshot.photos.decoding import load_image
from fewshot.photos.sources import Photo
from fewshot.tasks.file import pack_task
from fewshot.tasks.task import Task

PILE = 300


def task_of(data: DataSet) -> Task:
    (examples, queries), task = next(data.draws(1, 1)), Task(data.name)
    task.settings = replace(task.settings, encoder=data.encoder.name, refine=True)
    task.add_examples([data.photos[at] for at in examples], [data.names[at] for at in data.labels[examples]])
    task.add_queries([data.photos[at] for at in random.Random(0).sample(queries.tolist(), min(len(queries), PILE))])
    return task


def said(answer: Answer) -> tuple[str, bool]:
    return answer.label, bool(answer.known)


def by_onnx(model: Model, photos: Sequence[Photo]) -> list[tuple[str, bool]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(to_onnx(model))
    outputs = (session.run(["label", "known"], {"image": np.asarray(load_image(photo))}) for photo in photos)
    return [(label[0], bool(known[0])) for label, known in outputs]


def main() -> None:
    parser = parser_for_sets(__doc__, draws=1)
    parser.add_argument("--onnx", nargs="*", default=SUITE + OTHER_DOMAINS, help="the sets to export, which is slow")
    parser.add_argument("--onnx-photos", type=int, default=PILE)
    options = parser.parse_args()
    header("Answers like the app's", "The task's file", "A saved classifier", "ONNX")
    for data in load_sets(options, SUITE + OTHER_DOMAINS):
        task = task_of(data)
        photos, model = [item.photo for item in task.queries], Model.from_task(task, data.encoder)
        in_app = [said(one) for one in model.answers(photos) if isinstance(one, Answer)]
        with tempfile.TemporaryDirectory() as folder:
            (packed := Path(folder) / "task.fewshot").write_bytes(pack_task(task, with_location=True))
            model.save(saved := Path(folder) / "saved.classifier")
            others = Model.load(packed, encoder=data.encoder), Model.load(saved)
            forms = [[said(other.answer(photo)) for photo in photos] for other in others]
        forms.append(by_onnx(model, photos[: options.onnx_photos]) if data.name in options.onnx else [])
        alike = (sum(one == other for one, other in zip(form, in_app, strict=False)) for form in forms)
        row(data.name, *(f"{count} of {len(form)}" if form else "" for count, form in zip(alike, forms, strict=True)))


if __name__ == "__main__":
    main()
