"""A whole run: from its settings and folder to a checkpoint. Running it again in that folder resumes it."""

import hashlib
import shutil
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch
from filelock import FileLock

from fewshot.encoders.checkpoint import Checkpoint
from fewshot.encoders.encoder import Encoder
from fewshot.encoders.loading import find_checkpoint
from fewshot.encoders.network import build_network
from fewshot.evaluation.calibrating import calibrate
from fewshot.progress import counted
from fewshot.runtime.precision import pick_floats
from fewshot.splits import read_dataset
from fewshot.storage.places import home
from fewshot.training import images as store
from fewshot.training.adaptation import Adaptation
from fewshot.training.classes import divide, thin
from fewshot.training.learner import Learner, Lesson
from fewshot.training.loop import Loop
from fewshot.training.recipes import RECIPES
from fewshot.training.record import Metrics, Reporter, RunFolder
from fewshot.training.setfeat import MappersOnly, WholeNetwork
from fewshot.training.settings import RunSettings, check_free, checked, starting_card
from fewshot.training.steering import Steering
from fewshot.training.team import Team, assemble

VALIDATION_SHARE = 0.25  # of the images that a cache has room for
VALIDATION_IMAGES = {"cpu": 1600, "mps": 1600, "cuda": 10_000}
ENCODED_IMAGES = {"cpu": 6000, "mps": 6000, "cuda": 60_000}  # to adapt on, unless the user sets a number a class
_SHOWN_PROBLEMS = 50
_LEARNERS: dict[str, type[Learner]] = {"adapt": Adaptation, "steer": Steering, "separate": MappersOnly}


def train(folder: RunFolder) -> Metrics:
    """Raises Stopped when the folder's stop request appears."""
    settings = folder.settings()
    with assemble(settings.devices) as team:
        report = Reporter(folder, team.leads)
        learner = prepare(settings, team, report)
        Loop(learner, settings.stages(learner.card), team, report).run()
        if team.leads:
            _finish(learner, report)
        team.agree(0)  # the others wait here for the leader
        del learner  # Windows can't delete a file that is mapped
    shutil.rmtree(folder.images, ignore_errors=True)
    folder.state.unlink(missing_ok=True)
    return report.metrics


def train_in_place(settings: RunSettings) -> None:
    """For torchrun, which does a job's part itself. The same settings find the same folder, and so resume."""
    settings = checked(replace(settings, data=str(Path(settings.data).absolute())))
    folder = RunFolder(home() / "runs" / hashlib.sha256(repr(settings).encode()).hexdigest()[:16])
    folder.save_settings(settings)
    train(folder)
    shutil.rmtree(folder.path, ignore_errors=True)


def prepare(settings: RunSettings, team: Team, report: Reporter) -> Learner:
    """The learner, with its images read and its caches filled."""
    folder, metrics = report.folder, report.metrics
    kind = _LEARNERS.get(settings.recipe, WholeNetwork)
    if not team.leads:
        team.agree(0)  # the leader goes first, so that a shared disk is filled once and with its progress shown
    with FileLock(folder.path / "prepare.lock"):
        if not folder.start.exists():
            _starting_checkpoint(settings).save(folder.start)
        download = partial(report.preparing, "Downloading the backbone")
        # Frozen features come at the precision that classifying uses, so that the two share the cache.
        floats = settings.precision if kind.reads_features else pick_floats(team.device, settings.precision)
        start = Encoder(Checkpoint.load(folder.start), str(team.device), floats, download)
        if not store.is_written(folder.images / "train"):
            _write_images(settings, start, kind, report)
    if team.leads:
        team.agree(0)

    lesson = Lesson(settings, start, store.Store(folder.images / "train"), store.Store(folder.images / "val"))
    metrics.data = ", ".join(
        f"{len(part):,} images of {len(part.classes):,} classes for {purpose}"
        for part, purpose in ((lesson.train, "training"), (lesson.val, "validation"))
    )
    name = torch.cuda.get_device_name(team.device) if team.device.type == "cuda" else team.device.type.upper()
    if team.device.type == "cpu":
        name += f", {(threads := torch.get_num_threads())} thread{'s' * (threads > 1)}"
    metrics.hardware = f"{team.size} × " * (team.size > 1) + f"{name}, {start.precision}"
    report.log(f"{RECIPES[settings.recipe].title}: {start.name} on {metrics.hardware}\n{metrics.data}")
    torch.manual_seed(settings.seed)
    learner = kind(lesson)
    learner.prepare(partial(report.preparing, "Running the frozen layers"))
    return learner


def _starting_checkpoint(settings: RunSettings) -> Checkpoint:
    if RECIPES[settings.recipe].starts_from:
        return find_checkpoint(settings.encoder)
    torch.manual_seed(settings.seed)
    card = starting_card(settings)
    return Checkpoint(card, build_network(card).state_dict())


def _write_images(settings: RunSettings, start: Encoder, kind: type[Learner], report: Reporter) -> None:
    report.update("Finding the images")
    train, val = divide(read_dataset(settings.data, settings.classes, settings.code_page), settings.seed)
    cached_bytes = kind.cached_bytes(start)
    room = int(settings.memory * 1e9 / cached_bytes) if cached_bytes else None
    most = VALIDATION_IMAGES[start.device.type]
    val = thin(val, min(most, int(room * VALIDATION_SHARE)) if room else most, None, settings.seed)
    usual = ENCODED_IMAGES[start.device.type] if kind.reads_features and not settings.per_class else None
    train = thin(train, room - len(val.photos) if room else usual, settings.per_class, settings.seed)
    side = start.size if cached_bytes or kind.reads_features else store.crop_side(train, start.size)
    problems, seen = [*train.problems, *val.problems], dict[str, str]()
    for name, purpose, data, size in (("val", "Validation", val, start.size), ("train", "Training", train, side)):
        progress = partial(report.preparing, f"Reading the {purpose.lower()} images")
        rows = store.feature_rows(data.photos, start) if kind.reads_features else store.pixel_rows(data.photos, size)
        rows = counted(rows, len(data.photos), progress)
        problems += store.write_store(report.folder.images / name, data, rows, purpose, seen)
    problems = list(dict.fromkeys(problems))
    report.metrics.passed_over = len(problems)
    for problem in problems[:_SHOWN_PROBLEMS]:
        report.log(f"Passed over: {problem}")
    if len(problems) > _SHOWN_PROBLEMS:
        report.log(f"Passed over: {len(problems) - _SHOWN_PROBLEMS:,} more.")


def _finish(learner: Learner, report: Reporter) -> None:
    settings, metrics, start = learner.settings, report.metrics, learner.lesson.start.checkpoint
    report.update("Calibrating and saving")
    result = start if metrics.kept_start else _calibrated(_described(learner, metrics), learner)
    if not (metrics.kept_start and settings.is_listed):  # a copy of the start would only clutter the lists
        check_free(settings)  # the file may have appeared since the start
        result.save(settings.out)
        report.log(f"Saved {settings.out}")
    metrics.seconds_left = None
    report.update("Finished")
    report.log(metrics.outcome())
    result.save(report.folder.result)


def _calibrated(checkpoint: Checkpoint, learner: Learner) -> Checkpoint:
    """New weights give scores on a new scale, so confidence and "none of these" are fitted again."""
    with torch.no_grad():
        sets = learner.describe().float().cpu()
    tuning = checkpoint.card.tuning | calibrate(learner.lesson.start, sets, learner.lesson.val.labels)
    return Checkpoint(replace(checkpoint.card, tuning=tuning), checkpoint.weights)


def _described(learner: Learner, metrics: Metrics) -> Checkpoint:
    """The trained weights, with a card that says where they came from and how well they do."""
    settings, trained, start = learner.settings, learner.checkpoint(), learner.lesson.start.card
    chosen = {
        key: value
        for key, value in asdict(settings).items()
        if key not in ("data", "out", "encoder", "devices", "replaces")
    }
    origin = {key: start.origin[key] for key in ("backbone", "licence") if key in start.origin} | {
        "data": f"{Path(settings.data).name}: {metrics.data}",
        "classes": [*learner.lesson.train.classes, *learner.lesson.val.classes],
        "recipe": settings.recipe,
        "settings": chosen,
        "hardware": metrics.hardware,
        "seconds": round(metrics.seconds),
    }
    if start.origin:
        origin["start"] = {"name": start.name, **start.origin}
    validation = {"before": metrics.before, "after": metrics.best, "way": metrics.way, "shot": 1}
    accuracy = {"validation": validation | {"metric": settings.metric}}
    return Checkpoint(replace(trained.card, name=settings.name, origin=origin, accuracy=accuracy), trained.weights)
