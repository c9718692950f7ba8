import csv
import io
import shutil
import subprocess
import sys

from helpers import EXAMPLES, THINGS, run_cli


def test_importing_and_help_load_no_torch():
    code = "import sys, fewshot, fewshot.cli; fewshot.load_image; fewshot.InputError; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert "classify" in run_cli("--help").stdout


def test_classify_names_what_it_passes_over_and_answers_the_rest(tmp_path):
    support, queries = tmp_path / "support", tmp_path / "queries"
    (support / "empty").mkdir(parents=True)
    queries.mkdir()
    shutil.copy(EXAMPLES[0], support / "=1+1.jpg")
    shutil.copy(EXAMPLES[1], support / "魚.jpg")
    shutil.copy(EXAMPLES[0], queries / "a, b.jpg")
    shutil.copy(EXAMPLES[1], queries / "c.jpg")
    (queries / "broken.jpg").write_bytes(b"")
    result = run_cli("classify", support, queries, tmp_path / "absent.jpg", "--encoder", "setfeat4-64")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [(row["file"], row["label"]) for row in rows] == [
        (f"{queries}/a, b.jpg", "'=1+1"),
        (f"{queries}/c.jpg", "魚"),
    ]
    for message in ("broken.jpg: the file is empty", "absent.jpg: no such file", "“empty” has no usable image"):
        assert message in result.stderr
    assert result.returncode == 1


def test_offline_names_the_bundled_encoder(tmp_path):
    result = run_cli("classify", THINGS / "examples", EXAMPLES[0], HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert (result.returncode, result.stdout) == (2, "")
    assert "--encoder setfeat12" in result.stderr
    assert "Traceback" not in result.stderr
