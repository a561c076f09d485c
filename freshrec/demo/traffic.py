"""What the simulated shoppers do: sessions shaped by tastes, by kits and by passing trends."""

import random
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from freshrec.demo.shop import Product, Shop, Shopper

Event = dict[str, Any]

DAY = 86_400.0
HISTORY_TREND_SECONDS = 2 * DAY
LIVE_TREND_SECONDS = 90.0  # short enough to watch one come and go
OPEN_SESSIONS = 12


class Traffic:
    def __init__(self, shop: Shop, seed: int = 0) -> None:
        self.shop = shop
        self._seed = seed
        self._rng = random.Random(seed)
        self._activity = list(accumulate(shopper.activity for shopper in shop.shoppers))
        self._open: list[Iterator[Event]] = [iter(()) for _ in range(OPEN_SESSIONS)]
        self._live_since: float | None = None

    def history(self, now: float, events: int = 30_000, days: float = 14) -> list[Event]:
        """About that many events from the days before `now`, oldest first."""
        past: list[Event] = []
        while len(past) < events:
            age = self._rng.uniform(0, days * DAY)
            moment = now - age
            # Timed backwards from the session's end, so that none runs past `now`.
            for event in reversed(list(self._session(-age / HISTORY_TREND_SECONDS))):
                moment -= self._rng.uniform(5, 90)
                past.append(event | {"time": round(moment, 3)})
        return sorted(past, key=lambda event: event["time"])

    def live(self, now: float, count: int) -> list[Event]:
        """The next events of the sessions that are under way."""
        if self._live_since is None:
            self._live_since = now
        events: list[Event] = []
        while len(events) < count:
            slot = self._rng.randrange(OPEN_SESSIONS)
            if event := next(self._open[slot], None):
                events.append(event | {"time": round(now, 3)})
            else:
                self._open[slot] = self._session((now - self._live_since) / LIVE_TREND_SECONDS)
        return events

    def craze(self, period: int) -> Product:
        """The product that is in fashion in a period: negative ones are history, the rest live."""
        return random.Random(f"{self._seed}/{period}").choice(self.shop.products)

    def _session(self, period: float) -> Iterator[Event]:
        """A shopper browses from one product to the next, carts some, and may then buy those."""
        rng = self._rng
        (shopper,) = rng.choices(self.shop.shoppers, cum_weights=self._activity)
        # A craze swells to the middle of its period and fades again.
        if rng.random() < 0.25 * (1 - abs(2 * (period % 1) - 1)):
            product = self.craze(int(period // 1))
        else:
            product = self._browse(shopper)
        cart: list[Product] = []
        for _ in range(rng.randint(2, 7)):
            yield {"user": shopper.id, "item": product.id, "type": "view"}
            if product not in cart and rng.random() < 0.25:
                cart.append(product)
                yield {"user": shopper.id, "item": product.id, "type": "cart"}
            product = self._follow(shopper, product, decided=product in cart)
        if rng.random() < 0.6:
            for product in cart:
                yield {"user": shopper.id, "item": product.id, "type": "purchase"}

    def _follow(self, shopper: Shopper, product: Product, decided: bool) -> Product:
        chance = self._rng.random()
        if chance < 0.15:
            return self._browse(shopper)
        if chance < 0.4 and not decided:
            return self._pick(shopper, self.shop.alternatives(product))
        return self._pick(shopper, self.shop.complements(product))

    def _browse(self, shopper: Shopper) -> Product:
        if self._rng.random() < 0.1:
            return self._pick(shopper, self.shop.products)
        return self._pick(shopper, self.shop.by_department[self._rng.choice(shopper.tastes)])

    def _pick(self, shopper: Shopper, products: list[Product]) -> Product:
        weights = [product.appeal * (4 if product.brand == shopper.brand else 1) for product in products]
        return self._rng.choices(products, weights)[0]
