import csv
import io
import json
import shutil
from importlib import metadata

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import fewshot
from fewshot.classifier.model import Model
from fewshot.data.labelled import Labelled
from fewshot.encoders.loading import find_checkpoint
from fewshot.encoders.registry import ENCODERS
from fewshot.errors import InputError
from fewshot.evaluation import export, findings
from fewshot.evaluation import scoring as drawing
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.estimates import Estimate
from fewshot.evaluation.mappers import study_mappers
from fewshot.evaluation.plan import Extras, Plan, usable
from fewshot.evaluation.run import Episodes, Result, evaluate, seen_classes
from fewshot.evaluation.scoring import episode_accuracies, episode_predictions
from fewshot.evaluation.variants import evaluated_method
from fewshot.matching.metrics import PAPER_RULE, Rule
from fewshot.matching.names import SET_METRICS
from fewshot.methods import make_method
from fewshot.photos.sources import as_photo
from fewshot.storage.tables import csv_bytes
from fewshot.tasks.samples import sample_task
from fewshot.tasks.settings import TaskSettings
from helpers import EXAMPLES, QUERIES, THINGS, made_up_method, noise, rows_of, run_cli, saved

LABELS = torch.arange(6).repeat_interleave(10)
RULE = Rule(whole_weight=9, centring=0.7, detail_dim=64, detail_gain=6)


def method_for(features, metric="sum-min", rule=PAPER_RULE, top_m=2):
    return made_up_method(*features.shape[1:], metric, rule, top_m)


def clustered(mappers, dim, seed=0):
    """Classes that overlap, so that many queries are close calls."""
    generator = torch.Generator().manual_seed(seed)
    centres = torch.randn(6, 1, dim, generator=generator)
    return 0.5 + 0.15 * centres[LABELS] + torch.randn(60, mappers, dim, generator=generator)


@pytest.fixture(scope="module")
def samples():
    return usable(sample_task().labelled())


@given(st.lists(st.integers(4, 9), min_size=3, max_size=7), st.integers(2, 3), st.integers(2, 4), st.integers(0, 99))
def test_an_episode_has_different_classes_and_images_and_ignores_later_ones(sizes, way, size, seed):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)).roll(2)
    drawn = draw_episodes(labels, way, size, 20, seed)
    assert (labels[drawn] == labels[drawn[..., :1]]).all()
    assert all(len(one.unique()) == way * size and len(labels[one].unique()) == way for one in drawn)
    assert torch.equal(drawn[:7], draw_episodes(labels, way, size, 7, seed))
    assert not torch.equal(drawn, draw_episodes(labels, way, size, 20, seed + 1))


def test_every_image_is_as_likely_in_every_place():
    for place in draw_episodes(LABELS, 3, 4, 30_000).flatten(1).T:
        assert (place.bincount(minlength=60) - 500).abs().max() < 110  # five standard deviations


@pytest.mark.parametrize("metric", SET_METRICS)
@pytest.mark.parametrize("shot", [1, 5])
def test_one_mapper_predicts_as_easyfsl_prototypical_networks(metric, shot):
    from easyfsl.methods import PrototypicalNetworks

    features, drawn = F.normalize(clustered(1, 32), dim=-1), draw_episodes(LABELS, 5, 10, 40)
    theirs = PrototypicalNetworks(feature_normalization=2)
    for episode, ours in zip(
        drawn, episode_predictions(method_for(features, metric), features, drawn, shot), strict=True
    ):
        theirs.process_support_set(features[episode[:, :shot].flatten(), 0], torch.arange(5).repeat_interleave(shot))
        # Its distance ranks as a cosine once the prototypes have unit length, as with one shot they do already.
        if shot > 1:
            theirs.prototypes = F.normalize(theirs.prototypes, dim=-1)
        assert theirs(features[episode[:, shot:].flatten(), 0]).argmax(1).tolist() == ours.flatten().tolist()


@given(st.sampled_from(list(SET_METRICS)), st.sampled_from([PAPER_RULE, RULE]), st.integers(1, 4), st.integers(1, 3))
@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_the_quick_path_picks_the_best_score(precision, metric, rule, mappers, shot):
    features, drawn = clustered(mappers, 256, shot), draw_episodes(LABELS, 4, 9, 30)
    method = method_for(features, metric, rule)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_PRECISION", precision)
        chosen = episode_predictions(method, features, drawn, shot).long()
    matcher = method.fit(features[drawn[..., :shot].flatten(1)], torch.arange(4).repeat_interleave(shot))
    scores = method.scores(matcher, features[drawn[..., shot:].flatten(1)]).unflatten(1, (4, -1))
    assert (scores.amax(-1) - scores.gather(-1, chosen[..., None])[..., 0]).max() < 1e-6


def test_the_top_m_curve_is_top_m_however_an_episode_is_cut_up(monkeypatch):
    features, drawn = clustered(4, 128), draw_episodes(LABELS, 3, 8, 12)
    methods = [method_for(features, "top-m", RULE, m) for m in range(1, 5)]
    expected = [float(episode_accuracies(method, features, drawn, 1).mean()) for method in methods]
    monkeypatch.setattr(drawing, "_SCORED_AT_ONCE", 5 * 4 * 128)
    study = study_mappers(methods[0], features, drawn, 1)
    assert [one.mean for one in study.top_m] == pytest.approx(expected)
    assert float(episode_accuracies(methods[2], features, drawn, 1).mean()) == expected[2]
    assert study.matches.sum(1).tolist() == pytest.approx([1] * 4)


def test_intervals_by_hand():
    assert Estimate.of(torch.tensor([0.0, 1, 0, 1])) == pytest.approx((0.5, 1.96 * (1 / 3) ** 0.5 / 2))
    assert Estimate.of(torch.tensor([0.25])).percent() == "25.00"


@pytest.mark.parametrize("metric", ["sum-min", "concat", "simplex"])
def test_an_episode_opened_as_a_task_gets_the_same_answers(dino, samples, metric):
    episodes = Episodes(samples, Plan(3, 2, 2, 1, seed=3))
    [result] = evaluate(episodes, [("dinov2-s", make_method(dino, metric, simplex={"crops": 4}))])
    task = episodes.task(0, TaskSettings(metric=metric, simplex={"crops": 4}))
    answers = fewshot.Classifier.from_task(task, dino).predict([item.photo for item in task.queries])
    assert answers.tolist() == [task.classes[given] for given in result.predictions.flatten()]


def test_each_image_is_encoded_once_for_all_metrics(small, samples, monkeypatch):
    seen, stream = [], small.stream
    monkeypatch.setattr(small, "stream", lambda photos: seen.extend(photos) or stream(photos))
    episodes = Episodes(samples, Plan(2, 1, 1, 3))
    first, second = evaluate(episodes, [("small", make_method(small, metric)) for metric in ("sum-min", "min-min")])
    assert len(seen) == len(set(seen)) == len(episodes.images.unique())
    monkeypatch.undo()
    for result in (first, second):
        task = episodes.task(2, Extras().settings(TaskSettings(metric=result.metric)))
        answers = Model.from_task(task, small).predict([item.photo for item in task.queries])
        assert float(result.accuracies[2]) == np.mean(answers == [item.label for item in task.queries])


def test_copies_and_bad_files_are_named_and_left_out():
    files = {"a": saved(noise(0)), "copy": saved(noise(0)), "bad": b"no", "b": saved(noise(1)), "far": saved(noise(0))}
    kept = usable(Labelled([as_photo(data, name) for name, data in files.items()], list("xxxyy")))
    assert [photo.name for photo in kept.photos] == ["a", "b"]
    assert [problem.split(":")[0] for problem in kept.problems] == ["copy", "bad", "far"]
    assert "a copy of a (class “x”)" in kept.problems[2]


def test_a_small_class_is_named_or_left_out():
    data = Labelled([None] * 8, list("aaabbbcc"))
    with pytest.raises(InputError, match=r"needs 3 different images.*“c” has 2"):
        Plan(2, 1, 2).fit(data)
    assert Plan(2, 1, 2).fit(data, skip_small=True).labels == list("aaabbb")
    with pytest.raises(InputError, match="needs 3 classes, but the data has 2"):
        Plan(3, 1, 2).fit(data, skip_small=True)


@pytest.mark.parametrize("numbers", [{"episodes": 100_001}, {"way": 1}, {"seed": -1}, {"way": 200, "episodes": 99_999}])
def test_limits(numbers):
    with pytest.raises(InputError, match=r"is from|over the limit"):
        Plan(**numbers)


def test_a_misfiled_image_is_the_top_mistake_and_the_most_harmful_example():
    features = F.one_hot(LABELS).float()[:, None] + 0.01 * clustered(1, 6)
    features[13] = features[45]
    names = [f"={label}" for label in LABELS.tolist()]
    episodes = Episodes(Labelled([as_photo(b"", str(n)) for n in range(60)], names), Plan(6, 1, 4, 200))
    result = Result(
        "e", "sum-min", 1, episode_predictions(method_for(features), features, episodes.images, 1), None, episodes
    )

    mistake, harm = findings.mistakes(episodes, result)[0], findings.harmful_examples(episodes, result)[0]
    assert (mistake.image, mistake.taken_for, mistake.wrong) == (13, "=4", mistake.asked)
    assert 13 in episodes.images[mistake.episode, :, 1:]
    assert harm.image == 13 and 13 in episodes.images[harm.episode, :, 0]
    counts, by_class = (
        findings.confusion(episodes, result, episodes.classes),
        findings.class_accuracies(episodes, result),
    )
    assert counts.sum(1).tolist() == [800] * 6 and counts[1, 4] >= mistake.wrong
    assert next(iter(by_class)) == "=1" and by_class["=1"][0].mean == pytest.approx(int(counts[1, 1]) / 800)
    exported = csv_bytes(*export.class_table(episodes, [result])).decode("utf-8-sig")
    assert next(csv.DictReader(io.StringIO(exported)))["class"] == "'=1"
    assert len(export.episode_table(episodes, [result])[1]) == 200


def test_the_command_compares_metrics_and_passes_over_a_bad_file(tmp_path):
    data = shutil.copytree(THINGS / "queries", tmp_path / "data" / "test")
    (data / "fish" / "broken.jpg").write_bytes(EXAMPLES[0].read_bytes()[:200])
    options = ["--queries", 2, "--episodes", 30, "--encoder", "setfeat4-64", "--metric", "sum-min", "--metric", "top-m"]
    done = run_cli("evaluate", data.parent, *options, "--json")
    assert done.returncode == 0 and "broken.jpg" in done.stderr
    first, second = json.loads(done.stdout)["results"]
    assert first["accuracy"] == pytest.approx(np.trace(first["confusion"]) / 300, abs=1e-4)
    assert first["accuracy"] - first["ci95"] > 0.3
    assert second["difference"] == pytest.approx(second["accuracy"] - first["accuracy"], abs=1e-5)
    assert sum(map(sum, first["confusion"])) == 30 * 5 * 2
    assert first["mappers"]["top_m"][3]["accuracy"] == pytest.approx(second["accuracy"], abs=0.01)


def test_the_command_names_a_small_class_before_it_loads_torch():
    done = run_cli("evaluate", THINGS / "queries", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 2 and "“bird” has" in done.stderr
    assert " torch\n" not in done.stderr


def test_the_leading_interval_covers_other_images_of_the_same_classes():
    generator, plan = torch.Generator().manual_seed(0), Plan(4, 1, 4, 300)
    centres, labels = (
        torch.randn(4, 1, 1, 16, generator=generator),
        [str(label) for label in range(4) for _ in range(5)],
    )
    episodes, found = Episodes(Labelled([None] * 20, labels), plan), []
    for _ in range(40):
        features = (centres + 1.3 * torch.randn(4, 5, 1, 16, generator=generator)).flatten(0, 1)
        predictions = episode_predictions(method_for(features), features, episodes.images, 1)
        found.append(Result("made up", "sum-min", 1, predictions, None, episodes))
    truth = np.mean([one.accuracy.mean for one in found])
    assert np.mean([abs(one.accuracy.mean - truth) <= one.overall().interval for one in found]) >= 0.85
    assert np.mean([abs(one.accuracy.mean - truth) <= one.accuracy.interval for one in found]) < 0.5


def test_the_papers_controls(small, samples):
    episodes = Episodes(samples, Plan(3, 1, 2, 20))
    asked = (("sum-min", ()), ("sum-min", range(1, 11)), ("sum-min", [1]), ("min-min", [1]), ("protonet", ()))
    methods = [("small", evaluated_method(small, metric, 1, None, mappers)) for metric, mappers in asked]
    whole, every, first, again, protonet = (one.predictions for one in evaluate(episodes, methods))
    assert torch.equal(whole, every) and torch.equal(first, again) and not torch.equal(whole, first)
    vectors = methods[-1][1].describe(samples.photos)[episodes.images, 0]
    assert torch.equal(
        protonet.flatten(1).long(), torch.cdist(vectors[:, :, 1:].flatten(1, 2), vectors[:, :, 0]).argmin(-1)
    )
    with pytest.raises(InputError, match="from 1 to 10"):
        evaluated_method(small, "sum-min", 1, None, [11])


def test_the_command_keeps_images_with_one_object_and_marks_extras(tmp_path):
    for path in QUERIES:
        if path.parent.name in ("bird", "fish"):
            (folder := tmp_path / "data" / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
    options = "--encoder dinov2-s --way 2 --queries 1 --episodes 9 --one-object --skip-small --lam 0.2 --refine --csv"
    done = run_cli("evaluate", tmp_path / "data", *options.split())
    assert f"of {len(list(tmp_path.glob('data/*/*')))} images have one object" in done.stderr
    assert rows_of(done.stdout)[0]["refine"] == "True"


def test_no_interval_passes_what_is_possible():
    assert Estimate(0.97, 0.05).percent() == "97.00 (92.00 to 100.00)"
    assert Estimate(0.02, 0.05).percent() == "2.00 (0.00 to 7.00)"
    assert Estimate(0.02, 0.05).percent("+") == "+2.00 ± 5.00"


def test_a_classs_interval_covers_other_images_of_it():
    generator, labels = torch.Generator().manual_seed(0), [str(label) for label in range(4) for _ in range(8)]
    centres, found = torch.randn(4, 1, 1, 16, generator=generator), []
    episodes = Episodes(Labelled([None] * 32, labels), Plan(4, 1, 4, 300))
    for _ in range(60):
        features = (centres + 1.3 * torch.randn(4, 8, 1, 16, generator=generator)).flatten(0, 1)
        predictions = episode_predictions(method_for(features), features, episodes.images, 1)
        found.append(findings.class_accuracies(episodes, Result("", "sum-min", 1, predictions, None, episodes))["0"][0])
    means, halves = np.array(found).T
    assert np.mean(abs(means - means.mean()) <= halves) >= 0.88 and halves.mean() < 2 * 1.96 * means.std()


def test_exports_name_the_mappers_and_what_made_the_figures(small, samples):
    episodes = Episodes(samples, Plan(3, 1, 2, 20))
    asked = (("sum-min", [7]), ("min-min", [7]), ("sum-min", range(1, 11)))
    results = evaluate(episodes, [("small", evaluated_method(small, one, 1, None, rows)) for one, rows in asked])
    assert results[1].overall(results[0]) == (0, 0) and results[2].overall(results[0]).interval > 0
    tables = (
        rows_of(csv_bytes(*make(episodes, results)).decode()) for make in (export.summary_table, export.class_table)
    )
    for rows in (*tables, json.loads(export.to_json(episodes, results))["results"]):
        assert (rows[0]["metric"], rows[-1]["metric"]) == ("sum-min on mappers 7", "sum-min")
        made_with = [rows[0][name] for name in ("fewshot_version", "precision", "weights_sha256")]
        assert made_with == [metadata.version("fewshot"), small.precision, small.checkpoint.fingerprint()]


def test_shipped_encoders_know_the_classes_that_they_have_seen():
    trained, tested = "n01532829", "n01930112"  # of miniImageNet
    for name in ENCODERS:
        seen = seen_classes(find_checkpoint(name).card.origin, [trained, tested, "my widget"])
        assert seen == ([trained] if name.startswith("setfeat") else [trained, tested])


@given(st.lists(st.integers(1, 30), min_size=2, max_size=8), st.integers(1, 5))
def test_a_plan_that_is_made_for_the_data_takes_every_class_that_any_plan_could(sizes, shot):
    data = Labelled([None] * sum(sizes), [str(label) for label, size in enumerate(sizes) for _ in range(size)])
    assert sorted(Plan.for_data(data, shot, 10).small_classes(data).values()) == sorted(s for s in sizes if s <= shot)
