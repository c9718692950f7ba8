from playwright.sync_api import expect

from helpers import settle


def label_of(page, name):
    return page.locator('[class*="st-key-card_"]').filter(has_text=name).locator("strong")


def test_clicking_an_object_changes_a_prediction_and_can_be_undone(page, server):
    page.goto(f"{server.url}/?task=two-objects")
    expect(label_of(page, "pigface.jpg")).to_have_text("bird")
    flags = page.get_by_role("button", name="Several objects?")
    expect(flags).to_have_count(4)
    flags.first.click()
    expect(page.get_by_role("heading", name="2 objects")).to_be_visible()
    settle(page)
    page.locator(".st-key-meant_1 button").click()  # the bird, beside a larger flower
    expect(page.get_by_text("Stands for bird")).to_be_visible()
    expect(page.locator(".st-key-outcome")).to_contain_text("changed.")

    page.get_by_role("link", name="Classify").first.click()
    expect(flags).to_have_count(3)
    page.reload()
    expect(flags).to_have_count(3)
    expect(label_of(page, "pigface.jpg")).not_to_have_text("bird")

    page.get_by_role("link", name="Objects").first.click()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("button", name="This is the object I meant")).to_have_count(2)
    settle(page)
    page.locator('[class*="st-key-simplex_"] .scatterlayer .trace .point').first.click(force=True)
    expect(page.locator(".st-key-chosen_crop img")).to_be_visible()
    page.get_by_role("link", name="Classify").first.click()
    expect(label_of(page, "pigface.jpg")).to_have_text("bird")
    settle(page)
    page.locator('[class*="st-key-card_"]').filter(has_text="pigface.jpg").get_by_role("button", name="Open").click()
    expect(page.get_by_text("The outlined two are the closest pair")).to_be_visible()
