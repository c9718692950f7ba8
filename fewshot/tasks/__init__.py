"""A task, its history, its store and its file. Loads no torch."""

from fewshot.tasks.samples import SAMPLES_FOLDER as SAMPLES_FOLDER
