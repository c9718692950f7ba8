import http.server
import subprocess
import sys
import threading
import time
from itertools import islice

import psutil
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from fewshot.batch import cluster
from fewshot.batch.run import classify_all
from fewshot.classifier.estimator import Classifier
from fewshot.cli import cli
from fewshot.errors import InputError
from fewshot.photos.sources import as_photos
from helpers import EXAMPLES, QUERIES, THINGS, labels_of, noise, rows_of, run_cli, saved

SUPPORT = THINGS / "examples", "--encoder", "setfeat4-64"


def write_photos(folder, seeds):
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        (folder / f"{seed}.png").write_bytes(saved(noise(seed, (8, 8))))
    return folder


def test_a_run_that_is_killed_twice_has_each_photo_once(tmp_path):
    photos, out, into = write_photos(tmp_path / "photos", range(260)), tmp_path / "out.csv", tmp_path / "sorted"
    arguments = list(map(str, ["classify", SUPPORT[0], photos, *SUPPORT[1:], "--out", out, "--resume", "--into", into]))
    for rows in (20, 90):
        with subprocess.Popen([sys.executable, "-m", "fewshot", *arguments], stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (out.exists() and out.read_bytes().count(b"\n") > rows):
                time.sleep(0.01)
            process.kill()
        assert process.returncode == -9
    write_photos(photos, range(260, 270))
    assert CliRunner().invoke(cli, arguments).exit_code == 0
    assert sorted(row["file"] for row in rows_of(out.read_text())) == sorted(map(str, photos.iterdir()))
    copies = [data for path in into.glob("*/*.png") if (data := path.read_bytes())]
    assert sorted(copies) == sorted(path.read_bytes() for path in photos.iterdir())
    assert "another classifier" in str(CliRunner().invoke(cli, [*arguments, "--metric", "concat"]).exception)


def test_parquet_holds_the_same_answers_and_no_file_is_written_over(small, tmp_path):
    model, out = Classifier(small).fit(EXAMPLES, labels_of(EXAMPLES)), tmp_path / "out.parquet"
    classify_all(model, as_photos(QUERIES), print, out=out)
    assert pyarrow.parquet.read_table(out)["label"].to_pylist() == model.predict(QUERIES).tolist()
    with pytest.raises(InputError, match="exists"):
        classify_all(model, [], print, out=out)


@pytest.fixture
def outside_requests(monkeypatch):
    """What would leave this machine over HTTP comes to a proxy of our own, and goes no further."""
    asked = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_POST = do_CONNECT = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
        for name, value in (cluster.PRIVATE | cluster.LOOPBACK | {"no_proxy": "127.0.0.1,localhost"}).items():
            monkeypatch.setenv(name, value)
        yield asked
        proxy.shutdown()


def test_a_local_ray_gives_the_plain_rows_and_asks_nothing_of_anyone(small, tmp_path, outside_requests):
    run_cli("classify", SUPPORT[0], *QUERIES, *SUPPORT[1:], "--ray", "local", "--out", out := tmp_path / "out.csv")
    plain = Classifier(small).fit(EXAMPLES, labels_of(EXAMPLES)).answers(QUERIES)
    assert [row["answer"] for row in rows_of(out.read_text())] == [answer.shown for answer in plain]
    assert outside_requests == []


def test_two_ray_nodes_outlive_a_killed_worker(small, tmp_path, outside_requests):
    from ray.cluster_utils import Cluster

    model = Classifier(small).fit(EXAMPLES, labels_of(EXAMPLES))
    photos = as_photos(sorted(write_photos(tmp_path / "photos", range(2000, 2320)).iterdir()))
    node = {"num_cpus": 1, "include_dashboard": False, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    with cluster.without_dashboard():
        nodes = Cluster(initialize_head=True, head_node_args=node)
    try:
        nodes.add_node(**node)
        family = psutil.Process().children(recursive=True)
        listening = [
            one
            for child in family
            for one in child.net_connections()
            if one.status == "LISTEN" and "ray" in child.exe()
        ]
        assert {one.laddr.ip.removeprefix("::ffff:") for one in listening} == {"127.0.0.1"}
        answers = cluster.on_ray(model, photos, nodes.address)
        rows = list(islice(answers, 10))
        next(one for one in psutil.Process().children(recursive=True) if "MapWorker" in " ".join(one.cmdline())).kill()
        rows += answers
    finally:
        nodes.shutdown()
    assert [(photo.name, answer.label) for photo, answer in rows] == [
        (one.name, one.label) for one in model.answers(photos)
    ]
    assert outside_requests == []


def test_each_gpu_gets_a_worker():
    assert cluster.plan_workers([{"CPU": 16, "GPU": 2}, {"CPU": 8, "GPU": 1}]) == (3, {"num_cpus": 1, "num_gpus": 1})
    assert cluster.plan_workers([{"CPU": 16}, {"CPU": 8}]) == (6, {"num_cpus": 4})
