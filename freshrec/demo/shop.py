"""The simulated shop's products and shoppers. All are invented, and follow from the seed."""

import random
from dataclasses import dataclass
from typing import Any

# Each department has kits: products that are used together, with their usual prices.
DEPARTMENTS: dict[str, list[dict[str, int]]] = {
    "coffee and tea": [
        {"Pour-Over Dripper": 24, "Paper Filters": 6, "Gooseneck Kettle": 55, "Coffee Grinder": 70},
        {"Teapot": 32, "Loose Green Tea": 9, "Tea Strainer": 7, "Teacup Set": 26},
    ],
    "kitchen": [
        {"Dutch Oven": 85, "Proofing Basket": 18, "Bread Flour": 5, "Dough Scraper": 6},
        {"Chef's Knife": 65, "Cutting Board": 30, "Whetstone": 28, "Knife Rack": 22},
    ],
    "outdoors": [
        {"Tent": 190, "Sleeping Bag": 110, "Sleeping Mat": 50, "Camping Stove": 45},
        {"Hiking Boots": 130, "Wool Socks": 14, "Trekking Poles": 48, "Daypack": 60},
    ],
    "fitness": [
        {"Yoga Mat": 35, "Yoga Blocks": 16, "Stretching Strap": 9, "Meditation Cushion": 38},
        {"Running Shoes": 115, "Running Shorts": 30, "Sports Watch": 160, "Water Bottle": 15},
    ],
    "cycling": [
        {"Bike Helmet": 60, "Bike Lights": 28, "Bike Lock": 40, "Pannier": 52},
        {"Inner Tube": 7, "Tyre Levers": 5, "Floor Pump": 36, "Patch Kit": 4},
    ],
    "garden": [
        {"Tomato Seeds": 3, "Seed Tray": 8, "Potting Soil": 10, "Watering Can": 20},
        {"Pruning Shears": 27, "Garden Gloves": 12, "Rose Bush": 19, "Trellis": 33},
    ],
    "music": [
        {"Turntable": 220, "Jazz Record": 26, "Record Brush": 13, "Bookshelf Speakers": 170},
        {"Acoustic Guitar": 260, "Guitar Strings": 9, "Capo": 14, "Clip-On Tuner": 16},
    ],
    "office": [
        {"Keyboard": 95, "Mouse": 42, "Desk Mat": 23, "Monitor Stand": 47},
        {"Fountain Pen": 44, "Bottled Ink": 12, "Notebook": 15, "Pen Case": 21},
    ],
    "crafts": [
        {"Watercolour Set": 34, "Paintbrushes": 17, "Sketch Pad": 11, "Easel": 58},
        {"Merino Yarn": 10, "Knitting Needles": 9, "Stitch Markers": 4, "Pattern Book": 20},
    ],
    "pets": [
        {"Dog Lead": 18, "Dog Harness": 29, "Dog Treats": 6, "Dog Bed": 62},
        {"Scratching Post": 39, "Catnip Mouse": 5, "Cat Bowl": 11, "Cat Carrier": 43},
    ],
}
# Every product comes from each brand, at that brand's multiple of the usual price.
BRANDS = {"Everyday": 0.7, "Fernhill": 0.95, "Northlight": 1.2, "Atelier": 1.7}
# A country's share of the shoppers, and the department that it likes more than the others do.
COUNTRIES = {
    "US": (5, "fitness"),
    "GB": (3, "garden"),
    "DE": (3, "outdoors"),
    "FR": (2, "kitchen"),
    "JP": (2, "office"),
    "NL": (1, "cycling"),
}
PLACEMENTS = {"home": {"variants": {"personal": {}, "best-sellers": {"model": "popular"}}}}
NAMES = (
    "Ada", "Amir", "Ana", "Ben", "Chloe", "Dev", "Elif", "Emma", "Finn", "Hana", "Ines", "Jonas",
    "Kai", "Lena", "Leo", "Mei", "Nia", "Noah", "Omar", "Priya", "Rosa", "Sam", "Yuki", "Zoe",
)  # fmt: skip


@dataclass(frozen=True)
class Product:
    id: str
    title: str
    department: str
    kit: tuple[str, ...]
    kind: str
    brand: str
    price: float
    appeal: float

    def record(self) -> dict[str, Any]:
        attributes = {"title": self.title, "brand": self.brand, "price": self.price}
        return {"item": self.id, "categories": [self.department], **attributes}


@dataclass(frozen=True)
class Shopper:
    id: str
    name: str
    country: str
    tastes: tuple[str, ...]
    brand: str
    activity: float

    def record(self) -> dict[str, Any]:
        return {"user": self.id, "country": self.country}


class Shop:
    def __init__(self, seed: int = 0, shoppers: int = 1_500) -> None:
        rng = random.Random(seed)
        self.products = [
            _product(rng, department, kit, kind, brand)
            for department, kits in DEPARTMENTS.items()
            for kit in kits
            for kind in kit
            for brand in BRANDS
        ]
        self.shoppers = [_shopper(rng, number) for number in range(1, shoppers + 1)]
        self.by_id = {product.id: product for product in self.products}
        self.by_department = {
            name: [product for product in self.products if product.department == name] for name in DEPARTMENTS
        }

    def complements(self, product: Product) -> list[Product]:
        """The rest of a product's kit, from every brand."""
        shelf = self.by_department[product.department]
        return [other for other in shelf if other.kit == product.kit and other.kind != product.kind]

    def alternatives(self, product: Product) -> list[Product]:
        """The same thing from the other brands."""
        shelf = self.by_department[product.department]
        return [other for other in shelf if other.kind == product.kind and other is not product]


def _product(rng: random.Random, department: str, kit: dict[str, int], kind: str, brand: str) -> Product:
    title = f"{brand} {kind}"
    slug = title.lower().replace("'", "").replace(" ", "-")
    price = round(round(kit[kind] * BRANDS[brand]) - 0.01, 2)
    return Product(slug, title, department, tuple(kit), kind, brand, price, rng.lognormvariate(0, 0.6))


def _shopper(rng: random.Random, number: int) -> Shopper:
    name = rng.choice(NAMES)
    (country,) = rng.choices(list(COUNTRIES), [share for share, _ in COUNTRIES.values()])
    liking = [4 if department == COUNTRIES[country][1] else 1 for department in DEPARTMENTS]
    tastes = tuple(rng.choices(list(DEPARTMENTS), liking, k=2))
    brand = rng.choice(list(BRANDS))
    return Shopper(f"{name.lower()}-{number}", name, country, tastes, brand, rng.lognormvariate(0, 0.7))
