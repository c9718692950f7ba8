"""Random changes, undos and redos from two tabs, against a plain model of what a task should hold."""

import os
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fewshot import InputError
from fewshot.classifier.outcomes import task_outcomes
from fewshot.classifier.report import COLUMNS, csv_row, outcome_record, sorted_zip
from fewshot.data.dataset import dataset_of
from fewshot.data.finding import find_uploads
from fewshot.photos.sources import WHOLE, as_photo, content_digest, crop
from fewshot.storage.tables import csv_bytes
from fewshot.tasks import file as task_file
from fewshot.tasks import store as task_store
from fewshot.tasks.contents import photo_ids
from fewshot.tasks.record import to_record
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import noise, saved

FILES = {content_digest(data): data for data in (saved(noise(seed, (8, 8))) for seed in range(4))}
IMAGES, TABS, INDICES = st.sampled_from(list(FILES)), st.sampled_from([0, 1]), st.integers(0, 7)
CLASSES = st.sampled_from(["a/b", "a_b", "-5"])  # which folders and spreadsheets can't hold as they are
LABELS = st.none() | CLASSES
BOXES = st.sampled_from([None, WHOLE, (0, 0, 0.5, 1), (0.5, 0, 1, 1)])


class File(NamedTuple):
    image: str
    name: str
    in_pile: bool
    group: str | None = None


class Said(NamedTuple):
    file: str
    label: str | None
    use: str
    box: tuple | None = None
    is_reviewed: bool = False


class Refused(Exception):
    pass


class Reference(dict):
    """One fact a key: ("file", id), ("said", id), ("folder", id), ("group", id), ("class", name), ("checked", name),
    ("title", "") or ("keep", ""). A group's label is in a tuple, since it may be None.
    """

    def all(self, kind):
        return {key: value for (own, key), value in self.items() if own == kind}

    def need(self, kind, key):
        if (kind, key) not in self:
            raise Refused
        return self[kind, key]

    def said(self, id):
        """Also for a photo of the pile that nobody has spoken of."""
        if ("said", id) not in self and self.need("file", id).in_pile:
            return Said(id, None, "marks")
        return self.need("said", id)

    def pixels(self, said):
        return self["file", said.file].image, None if said.box == WHOLE else said.box

    def labels_of(self, pixels):
        return {id: one for id, one in self.all("said").items() if one.use != "marks" and self.pixels(one) == pixels}

    def label(self, id, label, use, is_new):
        said = self.said(id)
        if use == "checks" and is_new and label is not None and ("class", label) not in self:
            self["checked", label] = True
        self.use_class(label, is_new)
        for other, twin in self.labels_of(self.pixels(said)).items():
            if twin.label != label:
                self["said", other] = twin._replace(label=label, is_reviewed=False)
        self["said", id] = self.said(id)._replace(label=label, use=use)

    def use_class(self, label, is_new):
        if label is not None:
            self.setdefault(("class", label), "") if is_new else self.need("class", label)

    def take_back_groups(self, pixels):
        for id in self.all("group"):
            if self.pixels(self.said(id)) == pixels:
                del self["group", id]

    def take_back(self, ids):
        for id in list(ids):
            said = self.pop(("said", id))
            if self["file", said.file].in_pile and said.box:
                self["said", id] = Said(id, None, "marks", said.box)
            elif not self["file", said.file].in_pile and all(
                one.file != said.file for one in self.all("said").values()
            ):
                del self["file", said.file]

    def file_id(self, image, name, in_pile):
        for id, file in self.all("file").items():
            if file[:3] == (image, name, in_pile):
                return id
        id = next(one for one in photo_ids(image, name, in_pile) if ("file", one) not in self)
        self["file", id] = File(image, name, in_pile)
        return id


def facts_of(task):
    facts = Reference({("title", ""): task.title, ("keep", ""): task.settings.keep})
    facts |= {("class", label): task.descriptions.get(label, "") for label in task.classes}
    facts |= {("checked", label): True for label in task.named_in_checks}
    for id, held in task.photos.items():
        facts["file", id] = File(content_digest(held.whole.read()), held.whole.name, held.in_pile, held.group)
    for id, one in task.annotations.items():
        if one.origin == "file":
            facts["folder", one.photo_id] = one.label
        elif one.origin == "group":
            facts["group", one.photo_id] = (one.label,)
        else:
            facts["said", id] = Said(one.photo_id, one.label, one.use, one.box, one.is_reviewed)
    return facts


class NothingToPick(Exception):
    pass


def pick(items, index):
    if not items:
        raise NothingToPick
    return items[index % len(items)]


def action(**strategies):
    """A rule for either tab, which does nothing if that tab shows nothing to act on."""

    def make_rule(method):
        @wraps(method)
        def attempt(self, **arguments):
            with suppress(NothingToPick):
                method(self, **arguments)

        return rule(tab=TABS, **strategies)(attempt)

    return make_rule


class TwoTabs(RuleBasedStateMachine):
    """Each tab acts on the task as it last saw it, and sees it afresh after its own action or a refresh."""

    @initialize()
    def start(self):
        task, (first, second, third, _) = Task("t"), (as_photo(data, "0.png") for data in FILES.values())
        task.add_examples([first], ["a/b"])
        task.add_queries([first, second, third, as_photo(third.read(), "twin.png")])
        self.id = task_store.create(task).id
        self.tabs, self.facts = [task_store.load(self.id) for _ in range(2)], facts_of(task)
        self.made, self.past, self.names = {}, [], 0

    def teardown(self):
        task_store.delete(self.id)

    def change(self, tab, act, expect):
        """`act` changes the task, and `expect` the reference. The change is made twice, as by a double click."""
        seen, before, after = self.tabs[tab], self.facts, Reference(self.facts)
        try:
            expect(after)
            annotations = (key for key in before if key[0] in ("said", "folder", "group"))
            replaced = [key for key in annotations if before[key] != after.get(key)]
            if any(facts_of_seen(seen).get(key) != before[key] for key in replaced):
                raise Refused
        except Refused:
            with pytest.raises(InputError), task_store.edit(self.id, seen=seen) as task:
                act(task)
        else:
            for _ in range(2):
                with task_store.edit(self.id, seen=seen) as task:
                    act(task)
            if after != before:
                step = task_store.load(self.id).history.past[-1].id
                self.made[step] = {key: (before.get(key), after.get(key)) for key in before.keys() | after.keys()}
                self.made[step] = {key: pair for key, pair in self.made[step].items() if pair[0] != pair[1]}
                self.facts, self.past = after, [*self.past, step]
        self.refresh(tab=tab)

    @action()
    def refresh(self, tab):
        self.tabs[tab] = task_store.load(self.id)

    @action(image=IMAGES, name=st.sampled_from(["0.png", "1.png"]), folder=LABELS)
    def add_query(self, tab, image, name, folder):
        def expect(facts):
            id = facts.file_id(image, name, True)
            if folder:
                facts["folder", id] = folder

        self.change(tab, lambda task: task.add_queries([as_photo(FILES[image], name)], [folder]), expect)

    @action(image=IMAGES, label=LABELS, box=BOXES)
    def add_example(self, tab, image, label, box):
        def expect(facts):
            twins = facts.labels_of((image, None if box == WHOLE else box))
            if any(one.use == "teaches" and one.label not in (None, label) for one in twins.values()):
                return
            for id, twin in twins.items():
                facts["said", id] = twin._replace(label=label)
            if label:
                facts.setdefault(("class", label), "")
            if all(facts["file", one.file].in_pile for one in twins.values()):
                file = facts.file_id(image, "0.png", False)
                id = next(one for one in (file, *(f"{file}-{n}" for n in range(2, 9))) if ("said", one) not in facts)
                facts["said", id] = Said(file, label, "teaches", box)

        self.change(tab, lambda task: task.add_examples([crop(as_photo(FILES[image], "0.png"), box)], [label]), expect)

    @action(index=INDICES, label=LABELS, use=st.sampled_from(["teaches", "checks"]))
    def label(self, tab, index, label, use):
        item, is_new = pick(self.tabs[tab].queries, index), label not in self.tabs[tab].classes

        def act(task):
            task.teach([item], label, is_new) if use == "teaches" else task.spot_check(item, label, is_new)

        self.change(tab, act, lambda facts: facts.label(item.id, label, use, is_new))

    @action(index=INDICES, label=LABELS)
    def name_group(self, tab, index, label):
        item, is_new = pick(self.tabs[tab].queries, index), label not in self.tabs[tab].classes

        def expect(facts):
            facts.use_class(label, is_new)
            facts.take_back_groups(facts.pixels(facts.said(item.id)))
            facts["group", item.id] = (label,)

        self.change(tab, lambda task: task.name_group([item], label, is_new), expect)

    @action(index=INDICES, label=CLASSES)
    def review(self, tab, index, label):
        item = pick(self.tabs[tab].examples, index)

        def expect(facts):
            facts.label(item.id, label, "teaches", False)
            facts["said", item.id] = facts["said", item.id]._replace(is_reviewed=True)

        self.change(tab, lambda task: task.review(item, label), expect)

    @action(index=INDICES)
    def leave_to_model(self, tab, index):
        item = pick(self.tabs[tab].queries, index)

        def expect(facts):
            twins = facts.labels_of(pixels := facts.pixels(facts.said(item.id)))
            facts.take_back_groups(pixels)
            facts.take_back(id for id, one in twins.items() if facts["file", one.file].in_pile)

        self.change(tab, lambda task: task.leave_to_model([item]), expect)

    @action(index=INDICES)
    def remove_example(self, tab, index):
        item = pick([*self.tabs[tab].examples, *self.tabs[tab].strangers], index)

        def expect(facts):
            twins = facts.labels_of(pixels_of(item))
            facts.take_back_groups(pixels_of(item))
            facts.take_back(id for id, one in twins.items() if one.use == "teaches")

        self.change(tab, lambda task: task.remove_examples([item]), expect)

    @action(index=INDICES)
    def remove_photo(self, tab, index):
        item = pick(self.tabs[tab].queries, index)

        def expect(facts):
            for kind in ("file", "said", "folder", "group"):
                facts.pop((kind, item.id), None)

        self.change(tab, lambda task: task.remove_photos([item]), expect)

    @action(index=INDICES, box=BOXES)
    def choose_object(self, tab, index, box):
        item = pick([*self.tabs[tab].queries, *self.tabs[tab].examples], index)

        def expect(facts):
            old, new = facts.pixels(facts.said(item.id)), facts.pixels(facts.said(item.id)._replace(box=box))
            pile = [id for id, one in facts.all("file").items() if one.in_pile]
            for id in {*pile, *facts.all("said")}:
                if facts.pixels(said := facts.said(id)) in (old, new):
                    facts["said", id] = said._replace(box=box)
                    if said.use == "marks" and box is None:
                        del facts["said", id]
            if len({one.label for one in facts.labels_of(new).values()}) > 1:
                raise Refused

        self.change(tab, lambda task: task.choose_object(item, box), expect)

    @action(index=INDICES)
    def rename_photo(self, tab, index):
        item, self.names = pick([*self.tabs[tab].queries, *self.tabs[tab].examples], index), self.names + 1
        name = f"={self.names}.png"

        def expect(facts):
            file = facts.said(item.id).file
            facts["file", file] = facts["file", file]._replace(name=name)

        self.change(tab, lambda task: task.rename_photo(item, name), expect)

    @action(index=INDICES, is_grouped=st.booleans())
    def group(self, tab, index, is_grouped):
        item, self.names = pick(self.tabs[tab].queries, index), self.names + 1
        title = f"Group {self.names}" if is_grouped else None

        def expect(facts):
            facts["file", item.id] = facts.need("file", item.id)._replace(group=title)

        self.change(tab, lambda task: task.group([item], title), expect)

    @action(label=CLASSES)
    def add_class(self, tab, label):
        def expect(facts):
            facts.setdefault(("class", label), "")
            facts.pop(("checked", label), None)

        self.change(tab, lambda task: task.add_classes([label]), expect)

    @action(label=CLASSES, text=st.sampled_from(["", "red", "blue"]))
    def describe(self, tab, label, text):
        def expect(facts):
            facts.need("class", label)
            facts["class", label] = text
            if text:
                facts.pop(("checked", label), None)

        self.change(tab, lambda task: task.describe(label, text), expect)

    @action(old=CLASSES, new=CLASSES)
    def rename_class(self, tab, old, new):
        def expect(facts):
            if old == new or (("class", old) not in facts and ("class", new) in facts):
                return
            text = facts.need("class", old)
            was_taught = ("class", new) in facts and ("checked", new) not in facts
            facts.pop(("checked", new), None)
            if facts.pop(("checked", old), False) and not was_taught:
                facts["checked", new] = True
            del facts["class", old]
            facts |= {("group", id): (new,) for id, label in facts.all("group").items() if label == (old,)}
            facts["class", new] = facts.get(("class", new)) or text
            facts |= {
                ("said", id): one._replace(label=new) for id, one in facts.all("said").items() if one.label == old
            }
            facts |= {("folder", id): new for id, label in facts.all("folder").items() if label == old}

        self.change(tab, lambda task: task.rename_class(old, new), expect)

    @action(label=CLASSES)
    def remove_class(self, tab, label):
        def expect(facts):
            for key in [("class", label), ("checked", label)]:
                facts.pop(key, None)
            for id in [id for id, own in facts.all("group").items() if own == (label,)]:
                del facts["group", id]
            facts.take_back(id for id, one in facts.all("said").items() if one.label == label)

        self.change(tab, lambda task: task.remove_class(label), expect)

    @action(title=st.sampled_from(["t", "猫"]), keep=st.sampled_from([0.8, 0.9]))
    def retitle_and_set(self, tab, title, keep):
        def act(task):
            task.title, task.settings = title, TaskSettings(keep=keep)

        self.change(tab, act, lambda facts: facts.update({("title", ""): title, ("keep", ""): keep}))

    def travel(self, step, side):
        """Put one side of a step, and nothing else, into the reference."""
        for key, pair in self.made[step].items():
            assert self.facts.get(key) == pair[1 - side], "it took back something else too"
            self.facts.pop(key) if pair[side] is None else self.facts.update({key: pair[side]})

    @precondition(lambda self: self.made)
    @action(back=st.sampled_from([1, 1, 2, 3]))
    def undo(self, tab, back):
        step = pick(self.tabs[tab].history.past, -back).id
        try:
            for _ in range(2):
                task_store.undo(self.id, step)
        except InputError as error:
            assert "has changed" in str(error) and self.past[-1:] != [step]
        else:
            if step in self.past:
                later = self.past[self.past.index(step) + 1 :]
                assert not any(self.made[step].keys() & self.made[one].keys() for one in later)
                self.travel(step, 0)
                self.past.remove(step)
        self.refresh(tab=tab)

    @precondition(lambda self: len(self.made) > len(self.past))
    @action(back=st.sampled_from([1, 1, 2]))
    def redo(self, tab, back):
        history = self.tabs[tab].history
        step = pick(history.shelved + history.future, -back)
        try:
            for _ in range(2):
                task_store.redo(self.id, step.id)
        except InputError as error:
            assert "has changed" in str(error) and task_store.load(self.id).history.future[-1:] != (step,)
        else:
            if step.id not in self.past:
                self.travel(step.id, 1)
                self.past.append(step.id)
        self.refresh(tab=tab)

    @rule()
    def undo_all_and_redo_all(self):
        task_store.undo(self.id, *self.past)
        facts_of(task_store.load(self.id))  # which reads every photo
        for step in self.past:
            task_store.redo(self.id, step)

    @precondition(lambda self: len(self.made) > 5)
    @action()
    def forget_history(self, tab):
        history = task_store.load(self.id).history
        if self.tabs[tab].history != history:
            with pytest.raises(InputError, match="has changed"):
                task_store.forget_history(self.id, self.tabs[tab].history)
            return
        task_store.forget_history(self.id, history)
        self.made, self.past = {}, []
        on_disk = {path.name for path in Path(os.environ["FEWSHOT_HOME"]).glob(f"tasks/{self.id}/images/*")}
        assert on_disk == {file.image for file in self.facts.all("file").values()}

    @rule()
    def export(self):
        task = task_store.load(self.id)
        again, _ = task_file.read(task_file.pack_task(task), "task")
        assert to_record(again) == to_record(task) and facts_of(again) == self.facts

        outcomes = task_outcomes(task, [None] * len(task.queries))
        words = [(item.photo.digest, item.said or item.said_of_group) for item in task.queries]
        expected = sorted((digest, repr(word.label) if word else "") for digest, word in words)
        if outcomes:
            assert read_back([("sorted.zip", sorted_zip(outcomes, []))]) == expected
            table = csv_bytes(COLUMNS, (csv_row(outcome_record(one, [])) for one in outcomes))
            photos = [(item.photo.name, item.photo.read()) for item in task.queries]
            assert read_back([("mine.csv", table), *photos]) == expected

    @invariant()
    def holds_what_was_said_and_nothing_else(self):
        task = task_store.load(self.id)
        assert facts_of(task) == self.facts
        assert list(task.history.version) == self.past and task.is_sound() and not task.contradiction()
        teaching = {
            (self.facts.pixels(one), one.label) for one in self.facts.all("said").values() if one.use == "teaches"
        }
        by_group = {(self.facts.pixels(self.facts.said(id)), label) for id, (label,) in self.facts.all("group").items()}
        found = [(pixels_of(item), item.label) for item in (*task.examples, *task.strangers)]
        assert teaching <= set(found) <= teaching | by_group
        assert len(found) == len(dict(found)) and dict(found).keys() == dict(teaching | by_group).keys()
        for item in task.queries:
            said = self.facts.said(item.id)
            labels = {one.label for one in self.facts.labels_of(self.facts.pixels(said)).values()}
            assert item.photo.box == said.box and labels == ({item.label} if item.said else set())


def facts_of_seen(task):
    """Without reading the photos, which another tab may have erased."""
    seen = task.copy()
    seen.photos = {}
    return facts_of(seen)


def pixels_of(item):
    return item.photo.digest, None if item.photo.box == WHOLE else item.photo.box


def read_back(files):
    dataset = dataset_of(find_uploads(files))
    examples = dataset.examples()
    assert not examples.problems
    labelled = [*zip(examples.photos, map(repr, examples.labels), strict=True)]
    labelled += [(photo, "None") for photo in dataset.strangers] + [(photo, "") for photo in dataset.unlabelled]
    return sorted((photo.digest, label) for photo, label in labelled)


TestTwoTabs = TwoTabs.TestCase
TestTwoTabs.settings = settings(max_examples=int(os.environ.get("TASK_HISTORIES", 60)), stateful_step_count=40)
