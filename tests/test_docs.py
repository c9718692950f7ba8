"""The examples in the README and the manual run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fewshot.classifier.onnx_export import SNIPPET
from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "checkpoints/README.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/objects.md"])
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = [block for block in blocks(page, "python") if block != SNIPPET]  # that one has a test of its own
    names = {}
    exec(example, names)
    assert len(names["model"].classes_) >= 2


def test_the_readmes_command():
    (command,) = [block for block in blocks("README.md", "sh") if block.startswith("fewshot classify")]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    rows = subprocess.check_output(command, shell=True, cwd=ROOT, env=os.environ | {"PATH": path}, text=True)
    assert {row.split(",")[1] for row in rows.splitlines()} == {"label", "fish"}


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
