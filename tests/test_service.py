import http.client
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from fastapi.testclient import TestClient

from benchmarks.service import serving
from fewshot.classifier.estimator import Classifier
from fewshot.service.routes import make_service
from helpers import EXAMPLES, QUERIES, THINGS, labels_of, rows_of, run_cli

SUPPORT = THINGS / "examples", "--encoder", "setfeat4-64"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    home = tmp_path_factory.mktemp("service")
    with (
        serving(*SUPPORT, FEWSHOT_HOME=str(home)) as (url, _),
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        yield client, home


def post(client, *contents, **options):
    return client.post("/classify", files=[("files", (f"{n}.jpg", data)) for n, data in enumerate(contents)], **options)


def test_many_clients_get_the_command_lines_and_the_librarys_answers_and_nothing_is_stored(service, small):
    client, home = service
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    with ThreadPoolExecutor(16) as clients:
        replies = list(clients.map(lambda path: post(client, b"junk", path.read_bytes()).json(), QUERIES))
    assert all("not an image" in bad["error"] for bad, _ in replies)
    printed = [row["label"] for row in rows_of(run_cli("classify", SUPPORT[0], *QUERIES, *SUPPORT[1:]).stdout)]
    assert (
        [good["label"] for _, good in replies]
        == printed
        == Classifier(small).fit(EXAMPLES, labels_of(EXAMPLES)).predict(QUERIES).tolist()
    )
    assert before == {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def test_what_is_refused(service):
    client, _ = service
    assert post(client, b"x", headers={"host": "photos.example"}).status_code == 400
    assert client.post("/classify", data={"files": str(EXAMPLES[0])}).status_code == 400
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)) as connection:
        connection.request("POST", "/classify", headers={"Content-Length": str(10**10)})  # and no body follows
        assert connection.getresponse().status == 413
    assert "https://" not in client.get("/docs").text
    assert "FEWSHOT_TOKEN" in run_cli("serve", *SUPPORT, "--allowed-host", "photos.example", FEWSHOT_TOKEN="").stderr


def test_a_token_and_a_full_queue(small, monkeypatch):
    client = TestClient(make_service(Classifier(small).fit(EXAMPLES, range(6)), token="secret"), "http://localhost")
    photo, signed = EXAMPLES[2].read_bytes(), {"authorization": "Bearer secret"}
    assert post(client, photo).status_code == 401
    assert post(client, photo, headers=signed).json()[0]["label"] == 2
    monkeypatch.setattr("fewshot.service.guard.MAX_REQUESTS", 0)
    assert post(client, photo, headers=signed).status_code == 503


def test_schemathesis_finds_no_server_error(service, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service[0].base_url}/openapi.json"]
    options = "--checks=not_a_server_error", "--max-examples=25", "--seed=0"
    done = subprocess.run([*command, *options], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_a_stop_finishes_the_request_in_hand():
    request = httpx2.Request("POST", "http://localhost/classify", files={"files": EXAMPLES[0].read_bytes()})
    with (
        serving(*SUPPORT) as (url, process),
        closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection,
    ):
        connection.request("POST", "/classify", request.read()[:100], dict(request.headers))
        httpx2.get(f"{url}/health", trust_env=False)
        process.terminate()
        time.sleep(0.5)
        connection.send(request.read()[100:])
        assert json.load(connection.getresponse())[0]["label"] == "bird"
