"""What every stored format shares: a name, a version, and a clear message for a file that can't be read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fewshot.errors import FewshotError, InputError


def dump_record(kind: str, version: int, fields: dict[str, Any]) -> str:
    return json.dumps({"format": f"fewshot-{kind}", "version": version, **fields}, indent=1)


def parse_record(kind: str, version: int, text: str | bytes, name: str) -> dict[str, Any]:
    """The fields of a record of this kind, written by this release or an earlier one."""
    record = json.loads(text)
    if record.pop("format", None) != f"fewshot-{kind}":
        raise InputError(f"{name}: not a Fewshot Explorer {kind}.")
    if (found := record.pop("version")) > version:
        raise InputError(
            f"{name}: this {kind} was saved by a newer Fewshot Explorer (format {found}; this one reads up to "
            f"{version}). Upgrade to open it."
        )
    return record


@contextmanager
def reading(kind: str, name: str) -> Iterator[None]:
    """Report whatever goes wrong while a stored file is taken apart as damage to that file."""
    try:
        yield
    except FewshotError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{name}: {error.strerror or 'can’t be opened'}.") from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"{name}: the file is damaged, or is not a Fewshot Explorer {kind} ({cause}).") from error
