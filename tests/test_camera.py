"""The live camera, fed from a film of real photos."""

import base64
import re

from playwright.sync_api import expect

from helpers import EXAMPLES, QUERIES
from pages import start_task

# Shows one photo, which can be swapped, as the camera's picture.
CAMERA = """
const canvas = Object.assign(document.createElement("canvas"), { width: 320, height: 320 }), photo = new Image();
window.showCamera = (data) => { photo.src = `data:image/jpeg;base64,${data}`; };
setInterval(() => photo.complete && photo.width && canvas.getContext("2d").drawImage(photo, 0, 0, 320, 320), 50);
navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
"""


def show(page, path):
    page.evaluate("data => showCamera(data)", base64.b64encode(path.read_bytes()).decode())
    page.wait_for_timeout(400)


def test_two_classes_are_recorded_and_the_label_follows(page, server):
    page.add_init_script(CAMERA)
    start_task(page, server.url)
    page.get_by_text("Fastest").click()
    show(page, EXAMPLES[0])
    page.get_by_role("radio", name="Live camera").click()
    for path in EXAMPLES[:2]:
        page.get_by_label("Add a class").fill(label := path.parent.name)
        page.keyboard.press("Enter")
        show(page, path)
        page.get_by_label(f"Hold to record {label}").click(delay=900)
        expect(page.locator(".st-key-bar")).to_contain_text(f"Recorded 1 example of {label}")
    for label in ("bird", "fish", "bird"):
        show(page, next(path for path in QUERIES if path.parent.name == label))
        expect(page.locator(".view h4")).to_have_text(label)
    task_id = re.search(r"task=(\w+)", page.url)[1]
    assert len(list(server.home.glob(f"tasks/{task_id}/images/*"))) == 2


def test_a_refused_camera_is_explained(page, server):
    page.add_init_script(
        "navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException('', 'NotAllowedError'))"
    )
    page.goto(f"{server.url}/?view=Live+camera")
    expect(page.get_by_text("may not use the camera")).to_be_visible()
