import http.client
import os
import subprocess
import sys
import tomllib
import zipfile
from functools import partial

import psutil
import streamlit.config
import streamlit.web.cli

from fewshot.cli import cli
from helpers import ROOT, THINGS, Server, upload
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
        upload(page, "queries", {"mine.jpg": next(THINGS.glob("examples/fish/*.jpg")).read_bytes()})
        answer_is(page, "mine.jpg", "fish")


def test_each_setting_reaches_streamlit_as_the_file_has_it_unless_the_user_gives_another(tmp_path, monkeypatch):
    def settings(section, prefix=""):
        for key, value in section.items():
            yield from settings(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]

    def received(*flags):
        cli(["app", "--server.headless=true", *flags], standalone_mode=False)
        return {key: streamlit.config.get_option(key) for key in expected}

    expected = dict(settings(tomllib.loads((ROOT / "app/.streamlit/config.toml").read_text())))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamlit.web.bootstrap.run", lambda *_: None)
    monkeypatch.setattr("streamlit.web.cli.main.main", partial(streamlit.web.cli.main.main, standalone_mode=False))
    for state in ("_config_options", "_main_script_path"):  # so that both are put back afterwards
        monkeypatch.setattr(streamlit.config, state, None)
    assert received() == expected
    monkeypatch.setenv("STREAMLIT_SERVER_MAX_UPLOAD_SIZE", "5")
    assert received("--server.address", "::1") == expected | {"server.address": "::1", "server.maxUploadSize": 5}
