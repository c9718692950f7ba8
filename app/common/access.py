"""What visitors may do once the server is opened to other machines."""

import os
from typing import Literal

import streamlit as st

_LOOPBACK = {"localhost", "127.0.0.1", "::1", "[::1]"}


def is_shared() -> bool:
    """Whether others can reach the server: directly, or through a proxy under another host name."""
    hosts = st.get_option("server.allowedHosts")
    return st.get_option("server.address") not in _LOOPBACK or not hosts or not set(hosts) <= _LOOPBACK


def allowed(feature: Literal["training", "paths", "tasks"]) -> bool:
    """On a shared server, only what the operator lists in FEWSHOT_ALLOW."""
    return not is_shared() or feature in os.environ.get("FEWSHOT_ALLOW", "").replace(",", " ").split()
