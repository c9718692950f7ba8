"""The training loop: step, validate, keep the best, and save enough to go on as if never stopped."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from itertools import accumulate

import torch
from torch import Tensor

from fewshot.encoders.checkpoint import pack, unpack
from fewshot.storage.files import write_whole
from fewshot.storage.records import reading
from fewshot.training.failures import Diverged
from fewshot.training.learner import Learner
from fewshot.training.optimiser import Optimiser
from fewshot.training.recipes import Stage
from fewshot.training.record import Reporter, Stopped, duration
from fewshot.training.sampling import batch_size, draws, step_seed
from fewshot.training.team import Team

VERSION = 1
SAVE_SECONDS = 60
CHECK_STEPS = 10  # at least, between two validations
CURVE_POINTS = 200  # a stage
_KEPT = ("losses", "accuracies", "before", "best", "kept_start")  # the metrics that are part of the state


class Loop:
    def __init__(self, learner: Learner, stages: list[Stage], team: Team, report: Reporter) -> None:
        self.learner, self.stages, self.team, self.report = learner, stages, team, report
        self.metrics, self.labels = report.metrics, learner.lesson.train.labels
        self.lengths = [stage.length(len(self.labels)) for stage in stages]
        self.sizes = [batch_size(self.labels, stage, team.size) * team.size for stage in stages]
        self.starts = [0, *accumulate(self.lengths)]
        self.metrics.stages = [(start, stage.name) for start, stage in zip(self.starts, stages, strict=False)]
        self.metrics.way, self.metrics.steps = learner.way, self.starts[-1]
        self.step = 0  # over all stages
        self.best: dict[str, Tensor] = {}
        self._saved = time.monotonic()

    def run(self) -> None:
        """Leaves the best weights in the learner. Raises Stopped if asked to stop."""
        folder = self.report.folder
        saved = self.team.share(folder.state.read_bytes() if self.team.leads and folder.state.exists() else b"")
        start = self._snapshot()
        moments = self._restore(saved) if saved else self._start()
        for index, stage in enumerate(self.stages):
            if self.step < self.starts[index + 1]:
                is_new = self.step == self.starts[index]
                if is_new and index:
                    self.learner.load_state_dict(self.best)
                self.learner.begin(stage)
                self._stage(index, Optimiser(self.learner, stage, {} if is_new else moments))
        if self.learner.must_beat_start and not self.metrics.kept_start:
            self.learner.load_state_dict(start)
            before = self.learner.predictions()
            self.learner.load_state_dict(self.best)
            self.metrics.kept_start = not self.team.agree(self.learner.beats(before))[0]
        self.learner.load_state_dict(self.best)

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: value.to("cpu", copy=True) for name, value in self.learner.state_dict().items()}

    def _start(self) -> dict[str, Tensor]:
        metrics, learner = self.metrics, self.learner
        self.report.update("Measuring the start")
        metrics.before = self._accuracy()
        metrics.losses, metrics.accuracies = [], [(0, metrics.before)]
        metrics.best, metrics.kept_start = (metrics.before, True) if learner.must_beat_start else (None, False)
        self.report.log(f"Validation at the start: {metrics.before:.2%} ({learner.way}-way, 1-shot)")
        self.best = self._snapshot()
        torch.manual_seed(learner.settings.seed)
        if learner.initialise():
            self._validate()
        return {}

    def _stage(self, index: int, optimiser: Optimiser) -> None:
        stage, length, learner, team = self.stages[index], self.lengths[index], self.learner, self.team
        seed, steps = step_seed(learner.settings.seed, index), range(self.step - self.starts[index], length)
        self.report.log(f"{stage.name}: {length:,} steps of {self.sizes[index]:,} images")
        self.report.update(stage.name, self.step, self.starts[-1])
        loss_of: Callable[..., Tensor] = team.wrap(learner)
        if learner.compiles and learner.settings.compile and team.device.type == "cuda":
            self.report.log("Compiling the first step, which may take a few minutes.")
            loss_of = torch.compile(loss_of, dynamic=False)
        count = min(stage.checks, math.ceil(length / CHECK_STEPS))
        checks = {math.ceil(length * (check + 1) / count) for check in range(count)}
        every = math.ceil(length / CURVE_POINTS)
        losses: list[Tensor] = []  # left on the device between points, so that it never waits for Python
        began = marked = time.monotonic()
        counted = self.step
        batches = learner.feed(draws(self.labels, stage, seed, steps, team.rank, team.size))
        for step, batch in zip(steps, batches, strict=True):
            torch.manual_seed(step_seed(seed, step, team.rank))
            loss = loss_of(*batch)
            loss.backward()
            learner.adjust_gradients()
            optimiser.step(step, length)
            losses.append(loss.detach())
            self.step += 1

            overdue = time.monotonic() - self._saved > SAVE_SECONDS
            stop, overdue = map(bool, team.agree(self.report.folder.stop_request.exists(), overdue))
            save = stop or overdue or step + 1 in checks
            if save or step == steps.start or (step + 1) % every == 0 or time.monotonic() - marked > 5:
                self._mark(losses, save or (step + 1) % every == 0)
                now = time.monotonic()
                if step == steps.start:  # which may have compiled, and says nothing of the pace
                    began = now
                else:
                    self._pace(index, (self.step - counted) / (now - marked), (step - steps.start) / (now - began))
                if step + 1 in checks:
                    self._validate()
                if save:
                    self._save(optimiser)
                marked, counted = time.monotonic(), self.step
            self.report.update(stage.name, self.step, self.starts[-1])
            if stop:
                self.report.write()
                raise Stopped

    def _mark(self, losses: list[Tensor], plot: bool) -> None:
        """Wait for the device and look at the loss. With `plot`, its mean becomes a point of the curve."""
        if not math.isfinite(mean := float(torch.stack(losses).mean())):
            raise Diverged(f"The loss became {'NaN' if math.isnan(mean) else 'infinite'} by step {self.step:,}.")
        if plot:
            self.metrics.losses.append((self.step, round(mean, 5)))
            losses.clear()

    def _pace(self, index: int, steps_per_second: float, with_pauses: float) -> None:
        metrics, rate = self.metrics, steps_per_second * self.sizes[index]
        metrics.images_per_second = 0.8 * (metrics.images_per_second or rate) + 0.2 * rate
        later = sum(length * size for length, size in list(zip(self.lengths, self.sizes, strict=True))[index + 1 :])
        metrics.seconds_left = (self.starts[index + 1] - self.step + later / self.sizes[index]) / with_pauses

    def _accuracy(self) -> float:
        self.team.follow(self.learner.state_dict().values())
        return self.team.agree(self.learner.accuracy())[0]

    def _validate(self) -> None:
        metrics = self.metrics
        self._check_weights()
        accuracy = self._accuracy()
        metrics.accuracies.append((self.step, accuracy))
        if is_best := metrics.best is None or accuracy > metrics.best:
            metrics.best, metrics.kept_start, self.best = accuracy, False, self._snapshot()
        parts = [f"validation {accuracy:.2%}{' (best)' * is_best}"]
        if metrics.losses:
            parts.insert(0, f"loss {metrics.losses[-1][1]:.3f}")
        if metrics.images_per_second and metrics.seconds_left:
            parts += [f"{metrics.images_per_second:,.0f} images/s", f"{duration(metrics.seconds_left)} left"]
        self.report.log(f"Step {self.step:,} of {self.starts[-1]:,}: {', '.join(parts)}")

    def _check_weights(self) -> None:
        if not all(value.isfinite().all() for value in self.learner.state_dict().values()):
            raise Diverged(f"Some weights became NaN or infinite by step {self.step:,}.")

    def _save(self, optimiser: Optimiser) -> None:
        self._check_weights()
        if self.team.leads:
            parts = {"weights": self._snapshot(), "best": self.best, "optimiser": optimiser.state()}
            tensors = {f"{part}/{name}": value for part, values in parts.items() for name, value in values.items()}
            fields = {"step": self.step} | {key: value for key, value in asdict(self.metrics).items() if key in _KEPT}
            write_whole(self.report.folder.state, pack("training-state", VERSION, fields, tensors))
        self._saved = time.monotonic()

    def _restore(self, saved: bytes) -> dict[str, Tensor]:
        """Returns the optimiser's state."""
        with reading("training-state", name := str(self.report.folder.state)):
            fields, tensors = unpack("training-state", VERSION, saved, name)
            self.step, self.best = fields["step"], _under("best/", tensors)
            self.learner.load_state_dict(_under("weights/", tensors))
            vars(self.metrics).update({key: fields[key] for key in _KEPT})
        self.report.log(f"Resuming from step {self.step:,}")
        return _under("optimiser/", tensors)


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
