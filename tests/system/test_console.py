"""The console, clicked through in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from freshrec import Client
from ops.product import Product
from tests.support import patterned_events
from tests.system.conftest import MANUAL, eventually

HOSTILE = '<img src=x onerror="window.hacked=1"></a><script>window.hacked=1</script>'
USER, ITEM = f"u/#?{HOSTILE}", f"javascript:%{HOSTILE}"
expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def no_errors_and_no_other_host(page):
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )
    page.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
    )
    yield
    assert (
        not faults
        and page.evaluate("window.hacked ?? document.querySelector('main img, main script')") is None
    )


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def test_every_page_shows_hostile_text_as_text(page, tmp_path):
    settings = {
        "FRESHREC_ENGINE__MODEL": "als",
        "FRESHREC_PLACEMENTS": '{"home": {"variants": {"old": {}, "new": {}}}}',
    }
    with Product("--data", tmp_path, env=MANUAL | settings) as product:
        page.goto(product.url)
        expect(page.get_by_text(f"curl {product.url}/v1/events")).to_be_visible()
        expect(page.get_by_role("status")).to_have_text("Healthy")
        expect(page.get_by_role("link", name="Shop")).to_have_count(0)

        client = Client(product.url)
        client.send_items({"item": ITEM, "title": f"Title {HOSTILE}", HOSTILE: [HOSTILE]})
        client.write(
            "events",
            [*patterned_events(300), {"user": HOSTILE}, {"user": "b", "item": "p1", "type": HOSTILE}],
        )
        client.send([{"user": user, "item": item} for user in ("b", USER) for item in ("p2", ITEM)])
        model = client.train()["model"]
        expect(page.get_by_text("Send the first")).to_have_count(0)
        expect(page.get_by_text(f"These event types have no weight: {HOSTILE.lower()}")).to_be_visible()
        expect(page.locator("svg.chart path.line").first).to_be_attached()

        page.get_by_role("link", name=USER).first.click()
        expect(page.get_by_role("heading", level=1)).to_have_text(USER)
        expect(page.get_by_text("Because of").first).to_be_visible()
        page.get_by_role("link", name=f"Title {HOSTILE}").click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Title {HOSTILE}")
        expect(page.locator("section", has_text="number of shared users").get_by_role("link")).to_have_text(
            ["p2"]
        )

        for name, text in (
            ("Models", f"Serving {model}"),
            ("Experiments", "No variant can be told"),
            ("Rejects", "onerror"),
        ):
            go(page, name)
            expect(page.get_by_text(text)).to_be_visible()
        product.stop()
        expect(page.get_by_role("status")).to_have_text("Cannot reach the service")


def test_it_asks_for_a_key_and_works_by_keyboard(page, tmp_path):
    keys = {"FRESHREC_KEYS__READ": "r" * 20, "FRESHREC_KEYS__ADMIN": "a" * 20}
    with Product("--data", tmp_path, env=MANUAL | keys) as product:
        Client(product.url, key="a" * 20).send({"user": "ann", "item": "private"})

        def enter(label, text):
            page.get_by_label(label, exact=True).focus()
            page.keyboard.type(text + "\n")

        page.goto(product.url)
        enter("Key", "r" * 20)
        expect(page.get_by_text("takes a key with the scope admin")).to_be_visible()
        expect(page.get_by_role("link", name="ann")).to_have_count(0)
        page.get_by_role("link", name="Overview").focus()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        enter("Key", "a" * 20)
        expect(page.get_by_role("link", name="ann")).to_be_visible()
        enter("A user's id", "ann")
        expect(page.get_by_role("link", name="private")).to_be_visible()


def test_a_visitor_to_the_demo_sees_their_list_change_on_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 720})
    with Product(command="demo", env=MANUAL) as product:
        eventually(lambda: "their top picks are" in product.log())
        page.goto(product.url)
        go(page, "Shop")
        expect(page.get_by_text("a stranger")).to_be_visible()
        page.get_by_role("button", name="music").click()
        page.get_by_role("button", name="Atelier Acoustic Guitar").click()
        expect(page.locator(".picks .figure")).to_have_text(re.compile(r"[\d.]+ m?s"))
        expect(page.get_by_text("Because of Atelier Acoustic Guitar").first).to_be_visible()
        for name in ("Overview", "Users", "Items", "Experiments", "Shop"):
            go(page, name)
            expect(page.locator("main .card").first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
