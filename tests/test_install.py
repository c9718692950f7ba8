import http.client
import os
import subprocess
import sys
import zipfile

import psutil

from helpers import ROOT, Server
from pages import answer_is


def handshake(port, host):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    connection.request(
        "GET", "/_stcore/stream", headers={"Host": host, "Sec-WebSocket-Key": "a" * 22 + "==", **upgrade}
    )
    return connection.getresponse().status


def check_private(server):
    listening = [one for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
    assert handshake(server.port, f"localhost:{server.port}") == 101
    assert handshake(server.port, "elsewhere.example") == 403


def test_the_server_is_private(server):
    check_private(server)


def test_a_wheel_works_away_from_the_checkout(tmp_path, home, page):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    elsewhere.mkdir()
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"fewshot"}

    code = "import fewshot.storage.places as s; print(s.bundled('checkpoints'))"
    variables = os.environ | {"PYTHONPATH": str(site)}
    found = subprocess.check_output([sys.executable, "-c", code], cwd=elsewhere, env=variables, text=True)
    assert found.startswith(str(site))
    assert len(list(site.rglob("*.safetensors"))) == len(list(ROOT.glob("checkpoints/**/*.safetensors")))

    command = [sys.executable, "-m", "fewshot", "app"]
    with Server(home, command=command, cwd=elsewhere, PYTHONPATH=str(site)) as server:
        check_private(server)
        page.goto(server.url)
        answer_is(page, "pigface.jpg", "flower")
