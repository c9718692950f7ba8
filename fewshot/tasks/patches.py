"""The difference that one change makes to a task's tables, so that it alone can be taken back or made again."""

from typing import Any, NamedTuple

Tables = dict[str, dict[str, Any]]  # a table's name → a row's key → the row, as JSON has it. No row is None.


class RowChange(NamedTuple):
    """`old` is None for a row that was added, and `new` for one that was removed."""

    table: str
    key: str
    old: Any
    new: Any
    place: int  # among the table's rows, where it was added or removed


Patch = list[RowChange]


class ConflictError(Exception):
    """The tables no longer hold what a patch would replace."""


def difference(before: Tables, after: Tables) -> Patch:
    patch = []
    for table, new_rows in after.items():
        old_rows = before[table]
        for place, (key, old) in enumerate(old_rows.items()):
            if key not in new_rows:
                patch.append(RowChange(table, key, old, None, place))
        for place, (key, new) in enumerate(new_rows.items()):
            if new != old_rows.get(key):
                patch.append(RowChange(table, key, old_rows.get(key), new, place))
    return patch


def inverse(patch: Patch) -> Patch:
    return [change._replace(old=change.new, new=change.old) for change in patch]


def patched(tables: Tables, patch: Patch) -> Tables:
    """New tables, in which rows that come back have their old places. Raises ConflictError."""
    result = dict(tables)
    for table in {change.table for change in patch}:
        changes, rows = [change for change in patch if change.table == table], dict(tables[table])
        if any(rows.get(change.key) != change.old for change in changes):
            raise ConflictError
        removed = {change.key for change in changes if change.new is None}
        order = [key for key in rows if key not in removed]
        for change in sorted(changes, key=lambda change: change.place):
            rows[change.key] = change.new
            if change.old is None:
                order.insert(change.place, change.key)
        result[table] = {key: rows[key] for key in order}
    return result
