"""The task stays in the page's address."""

import re

from playwright.sync_api import expect

from fewshot.tasks.task import Task
from helpers import settle
from pages import visit


def test_going_back_while_the_page_is_still_loading_keeps_the_task(page, open_task):
    task_id = open_task(Task("Mine"))().id
    visit(page, "Train")
    page.route(re.compile(r"/static/js/TextInput\..*\.js"), lambda _: None)  # so no text box is ever mounted
    page.reload()
    page.get_by_role("heading", name="Train", level=1).wait_for()
    page.go_back()
    page.get_by_role("heading", name="Classify", level=1).wait_for()
    settle(page)
    expect(page).to_have_url(re.compile(rf"/\?task={task_id}$"))
