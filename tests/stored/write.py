"""Has the product write a small data directory: `python -m tests.stored.write NAME`.

Add one whenever a stored format changes, and never replace one: each stands for what users hold.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import httpx

from ops.product import Product
from tests.support import patterned_events

SMALL_MODELS = {"two-tower": {"layers": [16, 8], "embedding": 8}, "als": {"factors": 8}}
SETTINGS = {"FRESHREC_TRAINING__AUTOMATIC": "false", "FRESHREC_ENGINE__MODELS": json.dumps(SMALL_MODELS)}


def post(product, path, body=None):
    response = httpx.post(f"{product.url}/v1/{path}", json=body, trust_env=False, timeout=600)
    return response.raise_for_status().json()


def write(folder):
    """A snapshot and a model, and then a journal that goes past them. Returns what they hold."""
    events = patterned_events(2_000)
    for event in events[::7]:
        event |= {"type": "rate", "rating": 1 + event["time"] % 5, "id": f"é{event['time']}"}
    items = [{"item": f"p{k}", "title": f"Café {k}", "categories": [f"c{k // 10}"]} for k in range(60)]
    users = [{"user": "v0-1", "country": "NO"}]
    with Product("--data", folder, env=SETTINGS) as product:
        post(product, "items", items[:50])
        post(product, "users", users)
        post(product, "events", [*events[:1_900], {"user": "has no item"}])
        can_erase = httpx.get(f"{product.url}/openapi.json", trust_env=False).is_success
        if can_erase:
            post(product, "events", [{"user": "gone", "item": "p1", "time": 1}])
            httpx.delete(f"{product.url}/v1/users?user=gone", trust_env=False).raise_for_status()
            post(product, "users/merge", {"user": "guest", "into": "v0-1"})
        product.settle(1_900)
        model = post(product, "train")["model"]
        product.settle()
    lookup = Product("--data", folder, env=SETTINGS, command="lookup")
    lookup._ready = lambda: "service is at" in lookup.log()  # with no worker, it never calls itself ready
    with lookup:
        post(lookup, "items", items[50:])
        post(lookup, "events", events[1_900:])
    return {"events": events, "items": items, "users": users, "model": model, "erased": int(can_erase)}


def lasting(member):
    """Leaves out the store, which is a cache, and all that tells of the writer's machine."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if Path(member.name).name.startswith(("store.db", "mail.db", "worker.lock")) else member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "expected.json").write_text(json.dumps(write(scratch)))
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "x:xz") as archive:
            archive.add(scratch, ".", filter=lasting)
