"""What our own table of answers says of each photo, also after a person has corrected it.

A row is written in one of three ways. Releases before 0.3 wrote no `answer`.

    label              known   answer
    the class          True    the class
    the closest class  False   None of these     (a person's refusal has no label)
    empty              empty   Not classified

In any other row a person has changed a cell, and the changed cell is what they meant.
"""

import os
from typing import NamedTuple

from fewshot.data.csv_rows import Row, Table
from fewshot.data.names import (
    DIGEST,
    NO_LABEL,
    NONE_OF_THESE,
    ORIGINAL_FILE,
    clean_label,
    is_class,
    means_none,
    meant_label,
    path_parts,
    some,
)
from fewshot.storage.archives import could_be_claimed_for

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_CLOSEST_CLASS = (
    f"a row whose answer is “{NONE_OF_THESE}” is a photo of no class, whatever its label. "
    "To give it a class, write that under “answer”."
)
_KNOWN_DIFFERS = "where “known” and “answer” disagree, “answer” counts."


class Answered(NamedTuple):
    row: Row
    label: str  # a class, NONE_OF_THESE or NO_LABEL
    remark: str = ""  # for the user, where they may have meant something else


class _OriginalLabels:
    """The label that a row had when it was written, where the table still shows that."""

    def __init__(self, rows: list[Row]) -> None:
        untouched = [row for row in rows if row["label"] and row["label"] == row["answer"]]
        self._classes = {clean_label(row["label"]) for row in untouched}
        self._classes |= {clean_label(row["runner_up"]) for row in rows if row["runner_up"]}
        self._examples = {(row["closest_example"], clean_label(row["label"])) for row in untouched}

    def of(self, row: Row) -> str | None:
        if row["labelled_by"] in ("person", "group") and _known(row) is False and DIGEST in row.columns:
            return NO_LABEL  # tables without that column gave a person's refusal a label
        return self._by_folder(row) or self._by_example(row)

    def _by_folder(self, row: Row) -> str | None:
        """A sorted zip puts each photo in a folder that is named after its class."""
        place = path_parts(row["file"])
        if not row[ORIGINAL_FILE] or len(place) != 2:
            return None
        fitting = [name for name in classes_in(row) if could_be_claimed_for(place[0], name)]
        return fitting[0] if len(fitting) == 1 and not means_none(fitting[0]) else None

    def _by_example(self, row: Row) -> str | None:
        """The closest example is of the label's class, and its path often names that.

        An example may have been moved to another class since, so the path counts only if another row bears it out,
        or if the row's own label is no class of this table.
        """
        example, label = row["closest_example"], clean_label(row["label"])
        named = _named_by_path(example)
        borne_out = [name for name in named if (example, name) in self._examples]
        if label in named:
            return label if label in borne_out else None
        if label not in self._classes:
            borne_out += [name for name in named if name in self._classes]
        return borne_out[0] if borne_out else None


def is_answer_table(table: Table) -> bool:
    return bool(table.columns.keys() & {"known", "answer"})


def read_answers(table: Table) -> tuple[list[Answered], list[str]]:
    """What each row means, and messages on those that were left out since that can't be told."""
    filled = {column for column in ("label", "answer") if any(row[column] for row in table.rows)}
    originals = _OriginalLabels(table.rows)
    answers, unclear, nameless = [], [], []
    for row in table.rows:
        if len(filled) == 2:
            answer = _from_both_columns(row, originals.of(row))
        else:
            answer = _from_answer(row) if "answer" in filled else _from_label(row)
        if not row["file"]:
            nameless.append(row)
        elif answer is None:
            unclear.append(row)
        else:
            answers.append(answer)
    problems = [f"{_lines(table, nameless)}: a row needs a file name."] if nameless else []
    if unclear and len(filled) == 2:
        problems.append(
            f"{_lines(table, unclear)}: left out, since “label” and “answer” differ, as with “{unclear[0]['label']}” "
            f"and “{unclear[0]['answer']}”, and either may be the correction. "
            "Write the right class in both, or delete the column that you didn't correct."
        )
    elif unclear:
        problems.append(f"{_lines(table, unclear)}: left out, since “known” is neither True nor False.")
    return answers, problems


def classes_in(row: Row) -> list[str]:
    """The names in a row's label and answer. The folder that a sorted zip put the photo in is named after one."""
    return list(dict.fromkeys(clean_label(row[column]) for column in ("answer", "label") if row[column]))


def _lines(table: Table, rows: list[Row]) -> str:
    return f"{table.name}, {'line' if len(rows) == 1 else 'lines'} {some(str(row.line) for row in rows)}"


def _known(row: Row) -> bool | None:
    return _TRUTH.get(row["known"].casefold())


def _cell_label(row: Row, column: str) -> str:
    """A photo that is not classified has no `known`. With one, "Not classified" is a class of that name."""
    if not row[column]:
        return NO_LABEL
    if _known(row) and row[column] == row["label"] and not means_none(row[column]):
        return clean_label(row[column])
    return meant_label(row[column])


def _from_answer(row: Row) -> Answered:
    return Answered(row, _cell_label(row, "answer"))


def _from_label(row: Row) -> Answered | None:
    """Without answers, `known` says which photos were refused."""
    if _known(row) is False:
        remark = "a row in which “known” is False is a photo of no class. To give it its label, write True there."
        return Answered(row, NONE_OF_THESE, remark if row["label"] else "")
    if row["known"] and _known(row) is None:
        return None
    return Answered(row, _cell_label(row, "label"))


def _from_both_columns(row: Row, written: str | None) -> Answered | None:
    """`written` is the label that the row had at first, where that is known. None stands for an ambiguous row."""
    label, answer, known = _cell_label(row, "label"), _cell_label(row, "answer"), _known(row)
    if label == answer:
        return Answered(row, answer, _KNOWN_DIFFERS if known is False and is_class(answer) else "")
    if known is None and NO_LABEL in (label, answer):  # an unclassified row was filled in, or a row was added
        return Answered(row, label or answer)
    is_runner_up = bool(row["runner_up"]) and label == clean_label(row["runner_up"])
    is_label_changed = is_runner_up or (written is not None and label != written)
    if known is False and answer != NONE_OF_THESE:
        return Answered(row, answer)
    if answer == NONE_OF_THESE:
        if known is False and is_label_changed and is_class(label):
            return Answered(row, label)
        return Answered(row, answer, _CLOSEST_CLASS if is_class(label) else "")
    if not is_class(label) or not is_class(answer):  # the photo had a class, and one cell takes it away
        return Answered(row, answer if is_class(label) else label)
    is_answer_changed = answer == clean_label(row["runner_up"]) or (written is not None and answer != written)
    if is_label_changed == is_answer_changed:
        return None
    return Answered(row, label if is_label_changed else answer)


def _named_by_path(example: str) -> list[str]:
    """The classes that an example's path suggests: its folder's name, and its own."""
    place = path_parts(example) or ("",)
    return [clean_label(name) for name in (*place[-2:-1], os.path.splitext(place[-1])[0]) if name]  # noqa: PTH122
