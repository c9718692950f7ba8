"""What can be taken away from the Find page: all the photos' things, as the page shows them."""

import copy
import io
from functools import partial

import streamlit as st
from pathvalidate import sanitize_filename

from common.offers import offer
from common.text import count
from fewshot.finder import SUFFIX
from fewshot.finder.finder import Finder
from fewshot.finder.pictures import LAYOUTS
from fewshot.finder.tables import WRITERS, Finding
from fewshot.photos.decoding import upright_size
from fewshot.storage.archives import zip_bytes
from fewshot.tasks import file as task_file
from find.results import Results

_TABLES = {
    "counts": ("Counts as CSV", "csv", "A row for each photo, and a column for each class."),
    "tags": ("Tags as CSV", "csv", "A row for each photo, with the classes that it shows."),
    "boxes": ("Boxes as CSV", "csv", "A row for each thing, and who boxed it."),
    "coco": ("COCO", "json", "The boxes in pixels, for other tools and for `fewshot find`."),
}
_ZIPS = {
    "yolo": ("YOLO", "The photos, a label file for each, and data.yaml."),
    "crops": ("Cut-out things", "A folder for each class."),
    "drawn": ("Photos with their boxes", "To look through, or for a report."),
}


def show(results: Results) -> None:
    menu = st.popover("Download", icon=":material/download:", key="find_download", on_change="rerun")
    if menu.open:
        with menu:
            _menu(results)


def _menu(results: Results) -> None:
    task, waiting = results.task, len(results.waiting(results.photos))
    stem = sanitize_filename(task.heading, max_len=80) or "task"
    # Photos that nothing has looked at have no row: a count of 0 would be wrong.
    known = [one for one in results.photos if results.is_done(one.id) or (results.finder and not results.error(one.id))]
    found = [(held.whole, results.things(held.id)) for held in known]
    if waiting:
        st.caption(f"The tables wait for {count(waiting, 'more photo')}.")
    elif results.only_tags:
        st.caption("Counts and boxes need “Boxes and counts”.")
    has_boxes = bool(found) and not waiting and not results.only_tags

    def table(kind: str) -> bytes:
        findings = (Finding(photo.name, upright_size(photo), things) for photo, things in found)
        WRITERS[kind](written := io.StringIO(), task.classes, findings)
        return written.getvalue().encode("utf-8" if kind == "coco" else "utf-8-sig")  # Excel needs the mark

    def zipped(layout: str) -> bytes:
        return zip_bytes(dict(file for pair in found for file in LAYOUTS[layout](task.classes, *pair)).items())

    with st.container(gap="xsmall"):
        for kind, (label, suffix, about) in _TABLES.items():
            is_ready = has_boxes or (kind == "tags" and bool(found) and not waiting)
            offer(label, partial(table, kind), f"{stem}-{kind}.{suffix}", "table", about, not is_ready)
        for layout, (label, about) in _ZIPS.items():
            offer(label, partial(zipped, layout), f"{stem}-{layout}.zip", "folder_zip", about, not has_boxes)
        about = "All that it has learnt, and no photos. For `fewshot find` and `fewshot serve`."
        saved = partial(_saved, results.finder, results.threshold)
        offer("The finder", saved, stem + SUFFIX, "deployed_code", about, not results.finder)
        about = "With its photos and your boxes, to open on another machine."
        offer("The task as one file", partial(task_file.pack_task, task), stem + task_file.SUFFIX, "package_2", about)


def _saved(finder: Finder | None, threshold: float) -> bytes:
    assert finder is not None
    finder = copy.copy(finder)
    finder.threshold = threshold
    return finder.to_bytes()
