"""Our own components: plain JavaScript and CSS beside the page that uses them, with no build step."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

_SHARED = Path(__file__).with_name("component")


def mount(
    source: Path, data: Mapping[str, Any], act: Callable[[dict[str, Any]], object], key: str | None = None
) -> None:
    """Draw `source`.js with `source`.css. `act` is called once for each action that it sends, in order.

    The browser sends an action again until it is acknowledged, so none is lost when one run cuts another short.
    """
    key = key or source.name
    done: dict[str, int] = st.session_state.setdefault("acknowledged", {})

    def waiting() -> list[dict[str, Any]]:
        outbox = st.session_state.get(key, {}).get("outbox") or ()
        return [action for action in outbox if action["number"] > done.get(action["sender"], 0)]

    def receive() -> None:
        for action in waiting():
            act(action)
            done[action["sender"]] = action["number"]

    if waiting():  # the run that brought them was stopped before its callback had ended
        receive()
        st.rerun()
    js, css = (_joined(source, suffix) for suffix in (".js", ".css"))
    component = st.components.v2.component(source.name, js=js, css=css)
    component(key=key, data={**data, "done": done}, on_outbox_change=receive)


@cache
def _joined(source: Path, suffix: str) -> str:
    return "\n".join(path.with_suffix(suffix).read_text(encoding="utf-8") for path in (_SHARED, source))
