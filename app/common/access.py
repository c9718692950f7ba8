"""What visitors may do once the server is opened to other machines."""

import os
from typing import Literal

import streamlit as st

_LOOPBACK = {"localhost", "127.0.0.1", "::1", "[::1]"}
_FORWARDING = (
    "forwarded",
    "x-forwarded-",
    "x-real-ip",
    "x-original-",
    "via",
    "cf-connecting-ip",
    "true-client-ip",
    "tailscale-",
)


def is_shared() -> bool:
    """Whether others can reach the server: directly, or through a proxy, even one that says it is localhost."""
    hosts = st.get_option("server.allowedHosts")
    is_forwarded = any(name.lower().startswith(_FORWARDING) for name in st.context.headers)
    return is_forwarded or st.get_option("server.address") not in _LOOPBACK or not hosts or not set(hosts) <= _LOOPBACK


def allowed(feature: Literal["training", "paths", "tasks"]) -> bool:
    """On a shared server, only what the operator lists in FEWSHOT_ALLOW."""
    return not is_shared() or feature in os.environ.get("FEWSHOT_ALLOW", "").replace(",", " ").split()
