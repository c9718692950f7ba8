"""Tables are rebuilt in threads of the server's, so that a click, a page switch or a refresh loses none."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import streamlit as st
from cachetools import LRUCache

from fewshot.data.labelled import Labelled
from fewshot.errors import FewshotError
from fewshot.evaluation.papers import Rebuilt, Table, rebuild
from fewshot.evaluation.plan import Plan, usable
from fewshot.progress import Progress

if TYPE_CHECKING:
    from fewshot.encoders.encoder import Encoder

_EPISODES = 2000
_WAITING = "Waiting for another table, of either paper, to be rebuilt"
_KEPT: "LRUCache[str, Rebuild]" = LRUCache(64)  # by an id that can't be guessed
_LOCK = threading.Lock()
_TURN = threading.Lock()  # one at a time, since each uses every core


class _Stopped(Exception):
    pass


@dataclass
class Rebuild:
    asked: object  # differs for other data or settings
    about: str  # the data, in words
    network: str
    shot: int
    rows: list[Rebuilt] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    error: str | None = None
    doing: tuple[str, float] | None = (_WAITING, 0)  # and how far that is; None once it has ended
    must_stop: bool = False

    def run(self, table: Table, encoder: "Encoder", data: Labelled) -> None:
        try:
            with _TURN:
                with self._stage("Checking the images") as progress:
                    data = usable(data, progress)
                self.problems = data.problems  # now, in case too few images are left
                plan = Plan.for_data(data, self.shot, _EPISODES)
                data = plan.fit(data, skip_small=True)
                self.problems = data.problems
                for row in rebuild(table, encoder, data, plan, self._stage):
                    self.rows.append(row)
        except _Stopped:
            self.error = "It was stopped."
        except FewshotError as error:
            self.error = str(error)
        except Exception as error:
            self.error = f"It failed: {error!r}"
            raise
        finally:
            self.doing = None

    @contextmanager
    def _stage(self, label: str) -> Iterator[Progress]:
        def report(done: int, total: int) -> None:
            if self.must_stop:
                raise _Stopped
            self.doing = label, done / max(total, 1)

        report(0, 1)
        yield report


def start(key: str, job: Rebuild, table: Table, encoder: "Encoder", data: Labelled) -> None:
    """It becomes this browser's rebuild of the table `key`."""
    with _LOCK:
        _KEPT[job_id := secrets.token_hex(8)] = job
    st.session_state[key] = job_id
    threading.Thread(target=job.run, args=(table, encoder, data), daemon=True).start()


def last(key: str) -> Rebuild | None:
    """This browser's last rebuild of that table. Its id is held in the address too."""
    job_id = st.session_state.get(key) or st.query_params.get(key, "")
    with _LOCK:
        job = _KEPT.get(job_id)
    if job:
        st.session_state[key] = job_id
        if st.query_params.get(key) != job_id:
            st.query_params[key] = job_id
    return job
