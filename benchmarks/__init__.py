"""Measurements on real data. Run each from the project's root: python -m benchmarks.NAME DATA."""

import os

# Once imported, ONNX Runtime reports to its makers. The tests import this package first too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
