"""The live camera, fed from a film of real photos."""

import base64
import re

from playwright.sync_api import expect

from fewshot.tasks import store as task_store
from fewshot.tasks.contents import UNTITLED
from fewshot.tasks.settings import TaskSettings
from fewshot.tasks.task import Task
from helpers import EXAMPLES, QUERIES, settle
from pages import classes, fill, last_step, start_task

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


def test_a_running_camera_shows_every_class_keeps_up_and_changes_nothing(page, open_task):
    task = Task(UNTITLED, TaskSettings("setfeat4-64"))
    stored = open_task(task, "?view=Live+camera&")
    names = [f"class {number}" for number in range(14)]
    for typed in (names[0], ", ".join(names[1:])):  # each changes the title that the sidebar shows
        page.get_by_label("Type class names", exact=True).fill(typed)
        page.keyboard.press("Enter")
        expect(last_step(page)).to_contain_text(typed[:7])
    expect(page.locator(".class")).to_have_count(14)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".class")).to_have_count(1)
    page.wait_for_timeout(600)  # in which frames go on arriving
    history = stored().history
    assert ([step.what for step in history.past], len(history.future)) == (["Added class 0"], 1)

    with task_store.edit(stored().id) as elsewhere:
        elsewhere.add_classes(["from another tab"])
    expect(classes(page)).to_have_text(["class 0", "from another tab"])


# Every message carries the value of each widget. A frame that is under way while the page changes has the old ones.
REPEATER = """
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (message) {
    const copy = message.slice();
    window.repeatLastMessage = () => this.send(copy);
    return send.call(this, message);
};
"""


def test_a_late_message_that_still_holds_the_old_title_renames_nothing(page, open_task):
    page.add_init_script(REPEATER)
    stored = open_task(Task(UNTITLED, TaskSettings("setfeat4-64"), ["cat"]))
    fill(page, "Type class names", "dog")
    expect(page.get_by_label("Task", exact=True)).to_have_value("cat, dog")
    page.evaluate("repeatLastMessage()")
    settle(page)
    assert (stored().title, [step.what for step in stored().history.past]) == (UNTITLED, ["Added dog"])
