"""Each placement of the demo's shop, through HTTP."""

import asyncio
import random
import time
from collections import Counter
from pathlib import Path

import httpx
import pytest

from freshrec import AsyncClient, Client, Recommender, ServiceError
from freshrec.demo.shop import Shop
from freshrec.demo.traffic import Traffic
from freshrec.settings import load_settings
from ops.product import Product
from tests.support import names
from tests.system.conftest import MANUAL, eventually, freshrec

EXAMPLES = Path(__file__).parents[2] / "examples"
SHOP = Shop()
MORE = """
[placements.pinned]
pins = [{item = "atelier-easel", position = 2}]
[placements.best-sellers]
model = "popular"
[placements.trial.variants.usual]
[placements.trial.variants.cats]
category = ["pets"]
[placements.twins.variants.a]
[placements.twins.variants.b]
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "settings.toml").write_text((EXAMPLES / "shop.toml").read_text() + MORE)
    with Product("--data", folder, "--config", folder / "settings.toml", env=MANUAL) as product:
        client = Client(product.url)
        client.send_items(each.record() for each in SHOP.products)
        client.wait(client.send(Traffic(SHOP).history(time.time(), 30_000)))
        yield client


def visitor(shop, name, *items, **fields):
    shop.wait(shop.send([{"user": name, "item": item, **fields} for item in items]))
    return name


def fallbacks(shop):
    page = httpx.get(f"{shop.url}/metrics", trust_env=False).text
    return next(line for line in page.splitlines() if line.startswith("freshrec_lookup_fallbacks_total"))


@pytest.mark.parametrize("example", ["shop", "media", "news"])
def test_the_examples_are_sound(example):
    engine = load_settings(EXAMPLES / f"{example}.toml").engine
    model = Recommender(placements=engine.placements, weights=engine.weights)
    model.add_items({"item": k, "price": 1, "age_limit": 1} for k in range(9))
    model.add_events({"user": k % 3, "item": k} for k in range(9))
    assert len(engine.placements) >= 3 and all(
        model.recommend(0, placement=name) for name in engine.placements
    )


def test_the_home_page_is_varied_explores_and_needs_no_worker(shop):
    shop.wait(shop.send_items({"item": "just-in", "categories": "new"}))
    user, before = SHOP.shoppers[0].id, fallbacks(shop)
    pages = [
        shop.recommend(user, placement="home", variant=variant, details=True)
        for variant in ("hybrid", "neighbours") * 60
    ]
    for page in pages:
        assert len(page) == 10 and page[5].source == "explore"
        assert max(Counter(entry.attributes["categories"][0] for entry in page).values()) <= 3
    assert "just-in" in {page[5].item for page in pages} and fallbacks(shop) == before
    assert {entry.source for entry in pages[1][:5]} <= {"related", "session", "next"}
    assert names(shop.recommend(user, placement="pinned"))[1] == "atelier-easel"
    assert {entry.source for entry in shop.recommend(user, placement="best-sellers")} == {"popular"}


def test_a_view_hides_a_product_for_hours_and_a_purchase_for_longer(shop):
    long_ago = time.time() - 86_400
    visitor(shop, "hider", "fernhill-tent", time=long_ago)
    visitor(shop, "hider", "fernhill-daypack", time=long_ago, type="buy")
    visitor(shop, "hider", "fernhill-sleeping-bag")
    own = {"fernhill-tent", "fernhill-daypack", "fernhill-sleeping-bag"}
    others = {each.id for each in SHOP.products} - own
    assert own & set(
        names(shop.recommend("hider", 200, placement="category", category="outdoors"))
    ) == own - {"fernhill-daypack"}
    assert own & set(
        names(
            shop.recommend(
                "hider", 200, placement="home", category="outdoors", variant="hybrid", exclude=others
            )
        )
    ) == {"fernhill-tent"}
    assert not own & set(names(shop.recommend("hider", n=100)))


def test_the_product_page_and_the_cart(shop):
    prices = {"camera": 500, "lens": 300, "strap": 12, "card": 9, "poster": 5}
    shop.send_items({"item": item, "price": price} for item, price in prices.items())
    for buyer, order in enumerate([["camera", "lens", "strap"], ["camera", "lens"], ["lens", "card"]]):
        visitor(shop, f"buyer-{buyer}", *order, type="purchase")
        visitor(shop, f"buyer-{buyer}", "poster")
    visitor(shop, "owner", "strap", type="purchase")
    assert names(shop.similar("camera", "bought")) == ["lens", "strap"] and "poster" in names(
        shop.similar("camera")
    )
    assert names(shop.similar("camera", "bought", user="owner", placement="product")) == ["lens"]
    for user, expected in ((None, {"strap", "card"}), ("owner", {"card"})):
        cart = shop.recommend(user, 4, items=["camera", "lens"], by="bought", placement="cart", details=True)
        assert len(cart) == 4 and all(entry.attributes["price"] < 30 for entry in cart)
        assert {entry.item for entry in cart if entry.source == "bought"} == expected


def test_a_category_page_is_full_however_narrow_and_follows_current_values(shop):
    user = visitor(shop, "browser", "atelier-capo")
    shop.wait(
        shop.send_items(
            {"item": f"rare-{k}", "categories": "pets", "brand": "Rare", "price": k} for k in range(12)
        )
    )
    rare = {"category": "pets", "where": ["brand=Rare", "price<10"]}
    for listed in (
        shop.recommend(user, 12, **rare),
        shop.trending(n=12, **rare),
        shop.similar("atelier-capo", n=12, **rare),
    ):
        assert sorted(names(listed)) == [f"rare-{k}" for k in range(10)]
    assert {entry.source for entry in listed} == {"catalog"}
    shop.wait(
        shop.send_items(
            [{"item": "rare-0", "price": 99}, *({"item": f"rare-{k}", "group": "g"} for k in (1, 2, 3))]
        )
    )
    assert len(shop.recommend(user, 12, **rare)) == 7

    def place():
        return names(shop.recommend(user, 20, category="music", placement="category")).index(last)

    last = names(shop.recommend(user, 8, category="music", placement="category"))[-1]
    shop.wait(shop.send_items({"item": last, "on_sale": True}))
    assert place() < 7


def test_an_item_that_was_gone_for_long_is_back_once_published(shop):
    shop.send_items({"item": "comeback", "expires": 1})
    visitor(shop, "old-fan", "anchor", "comeback")
    visitor(shop, "new-fan", "anchor")
    assert "comeback" not in names(shop.similar("anchor")) + names(shop.recommend("new-fan"))
    shop.wait(shop.send_items({"item": "comeback", "expires": None}))
    assert names(shop.similar("anchor"))[0] == names(shop.recommend("new-fan"))[0] == "comeback"


def test_an_endless_feed_never_repeats_and_what_is_ignored_sinks(shop):
    user, shown, page = visitor(shop, "scroller", "fernhill-teapot"), [], None
    while page is None or (page.cursor and len(shown) < 1000):
        page = shop.recommend(user, 40, cursor=page and page.cursor)
        shown += names(page)
        visitor(shop, user, shown[-1])
    assert len(shown) == len(set(shown)) > 290

    user = visitor(shop, "tired", "fernhill-teapot")
    top = names(shop.recommend(user))[0]
    assert names(shop.recommend(visitor(shop, user, top, top, type="impression")))[0] == top
    assert top not in names(shop.recommend(visitor(shop, user, *[top] * 5, type="impression")))


def test_search_results_are_ranked_and_the_unknown_keep_their_order(shop):
    user = visitor(shop, "searcher", "fernhill-yoga-mat")
    ranked = shop.rank(user, ["zz", "atelier-trellis", "aa", "fernhill-yoga-blocks"])
    assert names(ranked) == ["fernhill-yoga-blocks", "atelier-trellis", "zz", "aa"]


def test_explanations(shop):
    user = visitor(shop, "curious", "fernhill-turntable", "atelier-trellis")
    shop.send({"user": user, "item": "fernhill-jazz-record", "type": "dislike"})
    top = next(
        each
        for each in shop.recommend(user, after=shop.send_items({"item": "sold-out", "available": False}))
        if "Turntable" in SHOP.by_id[each.item].kit
    )
    told = shop.explain(user, top.item)
    assert told.recommended and top.source in told.sources and told.ranked_by == "blend"
    assert told.because[0].item == "fernhill-turntable" and told.influence[top.source] > 0
    removed = {
        "fernhill-turntable": "own",
        "fernhill-jazz-record": "disliked",
        "sold-out": "unavailable",
        "nothing": "unknown",
    }
    assert {item: shop.explain(user, item).removed_by for item in removed} == removed
    assert shop.explain(user, top.item, where="price<0").removed_by == "where price<0"
    assert {shop.explain(user, each.id).removed_by for each in SHOP.products[::8]} >= {"retrieval", "ranking"}
    with pytest.raises(ServiceError, match="no placement 'hom', only: home"):
        shop.explain(user, top.item, placement="hom")


def test_a_simulated_experiment(shop):
    """Shoppers click what lies in the departments that they like."""
    rng, shoppers = random.Random(0), SHOP.shoppers[:400]

    async def visits():
        async with AsyncClient(shop.url) as client, client.batch() as batch:
            for shopper in shoppers:
                for placement in ("trial", "twins") * 2:
                    page = await client.recommend(shopper.id, 3, placement=placement)
                    if rng.random() < (
                        0.6
                        if SHOP.by_id.get(page[0].item, SHOP.products[0]).department in shopper.tastes
                        else 0.1
                    ):
                        batch.add(
                            {
                                "user": shopper.id,
                                "item": page[0].item,
                                "type": "click",
                                "request": page.request,
                            }
                        )

    asyncio.run(visits())
    eventually(lambda: sum(each["lists"] for each in shop.experiments()["twins"]["variants"].values()) == 800)
    report = shop.experiments()
    assert report["trial"]["verdicts"] == [{"measure": "click_through", "better": "usual", "than": "cats"}]
    assert (
        report["twins"]["verdicts"] == []
        and sum(each["users"] for each in report["twins"]["variants"].values()) == 400
    )
    assert "usual is better than cats" in freshrec("experiments", "--url", shop.url).stdout
    eventually(
        lambda: (
            'freshrec_experiment_lists{placement="twins",variant="a"}'
            in httpx.get(f"{shop.url}/metrics", trust_env=False).text
        )
    )
