"""Plays the simulated shop against a running service, and tells what happens."""

import json
import random
import threading
import time
from collections.abc import Callable
from itertools import count

from freshrec.clients.blocking import Client
from freshrec.clients.results import Ranking, ServiceError
from freshrec.demo.shop import Product, Shop
from freshrec.demo.traffic import Traffic

EVENTS_PER_SECOND = 20
TICK_SECONDS = 0.2
VIGNETTE_SECONDS = 5.0
CHANGE_SECONDS = 2.0
RETRY_SECONDS = 1.0


def run_demo(url: str, stop: threading.Event) -> None:
    """Load the shop into the service at `url`, then keep it busy until `stop` is set."""
    with Client(url, timeout=10.0, retries=0) as client:
        show = Show(client, stop)
        _say("This shop is simulated: its products, shoppers and their behaviour are all invented.")
        show.ride_out(show.load)
        if not stop.is_set():
            show.introduce()
            show.ride_out(show.play)


class Show:
    def __init__(self, client: Client, stop: threading.Event) -> None:
        self.client, self.stop = client, stop
        self.shop = Shop()
        self.traffic = Traffic(self.shop)
        # Made once, so that loading again after a failure sends retries and not new events.
        self.history = self.traffic.history(time.time())
        self._rng = random.Random(0)
        self._vignettes = count()
        self._complaint = ""

    def ride_out(self, act: Callable[[], None]) -> None:
        """Try `act` until it ends well or the demo stops, saying each trouble once."""
        while not self.stop.is_set():
            try:
                return act()
            except ServiceError as error:
                # The service goes down with the demo, so wait before calling this a failure.
                if not self.stop.wait(RETRY_SECONDS) and str(error) != self._complaint:
                    self._complaint = str(error)
                    _say(f"The shop will keep trying: {error}")
        return None

    def load(self) -> None:
        shop = self.shop
        _say(
            f"Loading {len(shop.products):,} products, {len(shop.shoppers):,} shoppers "
            f"and {len(self.history):,} events from the last two weeks..."
        )
        self.client.send_items(product.record() for product in shop.products)
        self.client.send_users(shopper.record() for shopper in shop.shoppers)
        receipt = self.client.send(self.history)
        while not self.client.status(after=receipt).get("published") and not self.stop.wait(0.1):
            pass

    def introduce(self) -> None:
        url, user, item = self.client.url, self.history[-1]["user"], self.history[-1]["item"]
        event = json.dumps({"user": "you", "item": item})
        _say(
            f"\nThe console is at {url}. Open it and try the shop or, in another terminal:\n\n"
            f"  curl '{url}/v1/recommendations?user={user}&n=5'\n"
            f"  curl '{url}/v1/similar?item={item}&n=5'\n"
            f"  curl {url}/v1/events -H 'Content-Type: application/json' -d '{event}'\n"
            f"  curl '{url}/v1/recommendations?user=you&n=5'\n\n"
            f"Simulated shoppers now send about {EVENTS_PER_SECOND} events a second. Ctrl-C stops everything."
        )

    def play(self) -> None:
        next_vignette = time.monotonic()
        while not self.stop.wait(TICK_SECONDS):
            self.client.send(self.traffic.live(time.time(), round(EVENTS_PER_SECOND * TICK_SECONDS)))
            self._visit_home_page()
            self._complaint = ""
            if time.monotonic() >= next_vignette:
                (self._regular if next(self._vignettes) % 2 else self._newcomer)()
                next_vignette = time.monotonic() + VIGNETTE_SECONDS

    def _visit_home_page(self) -> None:
        """A shopper is likelier to click, and then to buy, in a department that they like."""
        shopper = self._rng.choice(self.shop.shoppers)
        try:
            page = self.client.recommend(shopper.id, n=4, placement="home")
        except ServiceError as error:
            if error.status == 400:  # a service of the user's own need not have this placement
                return
            raise
        liked = [
            each.item
            for each in page
            if each.item in self.shop.by_id and self.shop.by_id[each.item].department in shopper.tastes
        ]
        if liked and self._rng.random() < 0.4:
            click = {
                "user": shopper.id,
                "item": self._rng.choice(liked),
                "type": "click",
                "request": page.request,
            }
            self.client.send([click, click | {"type": "purchase"}][: 1 + (self._rng.random() < 0.2)])

    # Lists also move with other people's events, so each vignette waits for
    # a change that only its own event can cause.

    def _newcomer(self) -> None:
        """A stranger gets trending items, until their first view."""
        user = f"visitor-{time.time_ns() // 1_000_000}"
        product = self._rng.choice(self.shop.products)
        self._view("A new visitor", user, product, lambda now: any(e.source != "trending" for e in now))

    def _regular(self) -> None:
        """A shopper opens one of their recommendations, which then leaves their list."""
        shopper = self._rng.choice(self.shop.shoppers)
        offered = [entry.item for entry in self.client.recommend(shopper.id) if entry.item in self.shop.by_id]
        if offered:
            product = self.shop.by_id[offered[0]]
            who = f"{shopper.name} ({shopper.id}, {shopper.country})"
            self._view(who, shopper.id, product, lambda now: all(e.item != product.id for e in now))

    def _view(self, who: str, user: str, product: Product, reflects: Callable[[Ranking], bool]) -> None:
        sent = time.perf_counter()
        self.client.send({"user": user, "item": product.id, "type": "view"})
        while True:
            ranking = self.client.recommend(user)
            delay = time.perf_counter() - sent
            if reflects(ranking):
                titles = ", ".join(self._title(entry.item) for entry in ranking[:3])
                outcome = f"{delay * 1000:.0f} ms later, their top picks are: {titles}"
                break
            if delay > CHANGE_SECONDS:
                outcome = f"{delay:.1f} s later, their list does not show it yet."
                break
            if self.stop.wait(0.002):
                return
        _say(f"\n{who} views the {product.title}.\n  {outcome}")

    def _title(self, item: str) -> str:
        """Anyone may send the demo items of their own."""
        return self.shop.by_id[item].title if item in self.shop.by_id else repr(item)


def _say(text: str) -> None:
    print(text, flush=True)
