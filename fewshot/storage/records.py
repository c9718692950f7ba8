"""What every stored format shares: a name, a version, and a clear message for a file that can't be read."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fewshot.errors import FewshotError, InputError


def dump_record(kind: str, version: int, fields: dict[str, Any], indent: int | None = 1) -> str:
    return json.dumps({"format": f"fewshot-{kind}", "version": version, **fields}, indent=indent)


Migration = Callable[[dict[str, Any]], dict[str, Any]]


def parse_record(
    kind: str, version: int, text: str | bytes, name: str, migrations: Mapping[int, Migration] | None = None
) -> dict[str, Any]:
    """The fields of a record of this kind, as `version` has them. `migrations[n]` takes version n to n + 1."""
    record = json.loads(text)
    if record.pop("format", None) != f"fewshot-{kind}":
        raise InputError(f"{name}: not a Fewshot Explorer {kind}.")
    if (found := record.pop("version")) > version:
        raise InputError(
            f"{name}: this {kind} was saved by a newer Fewshot Explorer (format {found}; this one reads up to "
            f"{version}). Upgrade to open it."
        )
    for step in range(found, version):
        record = (migrations or {})[step](record)
    return record


@contextmanager
def reading(kind: str, name: str) -> Iterator[None]:
    """Report whatever goes wrong while a stored file is taken apart as damage to that file."""
    try:
        yield
    except InputError as error:  # a check may know what is wrong with a setting, but not which file it came from
        raise InputError(str(error) if name in str(error) else f"{name}: {error}") from error
    except FewshotError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{name}: {error.strerror or 'can’t be opened'}.") from error
    except MemoryError as error:
        raise FewshotError(f"{name}: the machine ran out of memory while opening it.") from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"{name}: the file is damaged, or is not a Fewshot Explorer {kind} ({cause}).") from error


def starts_packed(start: bytes) -> bool:
    """Whether a file's first bytes are those of a safetensors file: a length, then JSON."""
    return start[4:10] == b'\0\0\0\0{"'
