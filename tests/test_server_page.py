"""The page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from test_server_support import HAUS, HOUSE, serving

from kokanee.server.access import Access

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
    "--no-first-run",
]  # fmt: skip

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser.new_page()
        browser.close()


def translate(page, text):
    page.get_by_label("Text to translate").fill(text)
    page.get_by_role("button", name="Translate").click()
    return page.locator("#translation")


def test_type_translate_add_a_term_and_see_alternatives_and_alignment(page, tmp_path):
    urls, errors = [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    with serving() as client:
        page.goto(str(client.base_url))
        expect(translate(page, HOUSE)).to_have_text(HAUS)
        expect(page.locator("#alignment li", has_text="klein").locator("small")).to_have_text("small.")
        second = page.locator("#alternatives button").nth(1)
        second.click()
        expect(page.locator("#translation")).to_have_text(second.locator("span").inner_text())

        page.get_by_role("button", name="Add a term").click()
        page.get_by_label("Source term").fill("house")
        page.get_by_label("Its translation").fill("Gebäude")
        expect(translate(page, HOUSE)).to_have_text("Das Gebäude ist klein.")
        page.screenshot(path=tmp_path / "page.png", full_page=True)
        page.get_by_role("button", name="Remove").click()
        page.locator("#target").select_option(label="French")
        expect(translate(page, HOUSE)).to_have_text("La maison est petite.")
    assert not errors and all(url.startswith((str(client.base_url), "data:")) for url in urls)


def test_words_are_found_in_tokens_that_end_with_their_space(page):
    best = {"text": "Ein Hund", "score": -1, "alignment": [0, 1, 1, 1], "pieces": ["Ein ", "Hu", "nd ", ""]}
    result = {"text": "Ein Hund", "hypotheses": [best], "warnings": [], "source_pieces": ["A ", "dog ", ""]}
    with serving() as client:
        page.route("**/v1/translate", lambda route: route.fulfill(json={"results": [result]}), times=1)
        page.goto(str(client.base_url))
        translate(page, "A dog")
        expect(page.locator("#alignment small")).to_have_text(["A", "dog"])


def test_markup_stays_text(page):
    with serving() as client:
        page.goto(str(client.base_url))
        expect(translate(page, f'{HOUSE} <b id="bold">Hello</b>')).to_contain_text('<b id="bold">')
        assert page.locator("#bold").count() == 0


def test_it_asks_for_a_key_and_shows_errors(page):
    with serving(access=Access(keys=["k"]), max_body_bytes=500) as client:
        page.goto(str(client.base_url))
        expect(page.get_by_role("alert")).to_have_text("This server needs an API key.")
        page.get_by_label("API key").fill("k")
        expect(translate(page, HOUSE)).to_have_text(HAUS)
        expect(translate(page, HOUSE * 50)).to_be_empty()
        expect(page.get_by_role("alert")).to_contain_text("limit of 500 bytes")
