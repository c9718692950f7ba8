"""The examples in the README and the manual run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fewshot.classifier.onnx_export import SNIPPET
from fewshot.tasks.samples import SAMPLES_FOLDER
from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "checkpoints/README.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples(page, tmp_path, monkeypatch):
    """A page's blocks run in order, in a folder that holds the samples."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLES_FOLDER, "fewshot/samples")
    names = {}
    for block in blocks(page, "python"):
        if block != SNIPPET:  # which has a test of its own
            exec(block, names)
    assert names.keys() & {"model", "pile", "encoder", "finder"}


def test_the_readmes_command():
    (command,) = [block for block in blocks("README.md", "sh") if block.startswith("fewshot classify")]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    rows = subprocess.check_output(command, shell=True, cwd=ROOT, env=os.environ | {"PATH": path}, text=True)
    assert {row.split(",")[1] for row in rows.splitlines()} == {"label", "fish"}


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
