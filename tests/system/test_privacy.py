"""Erasure, merging, retention and backups, through the whole product."""

import json

import pytest
import redis

from freshrec import Client, ServiceError
from ops.product import Product
from tests.support import names, patterned_events
from tests.system.conftest import MANUAL, deployment, eventually, freshrec

OFTEN = MANUAL | {"FRESHREC_SNAPSHOT_MINUTES": "0.005"}


def test_an_erased_user_leaves_every_answer_and_a_guest_joins_their_account(product):
    client = Client(product.url)
    baskets = {"ann": ["tea"], "guest": ["tea", "secret"], "bob": ["tea"], "cy": ["tea", "cup"]}
    client.wait(
        client.send([{"user": user, "item": item} for user, items in baskets.items() for item in items])
    )
    client.merge("guest", into="ann")
    client.wait(client.send({"user": "guest", "item": "late"}))
    assert sorted(event["item"] for event in client.user("ann")["events"]) == ["late", "secret", "tea", "tea"]
    assert names(client.recommend("guest")) == names(client.recommend("ann")) == ["cup"]

    def shown():
        lists = (
            client.recommend("bob"),
            client.similar("tea"),
            client.similar("tea", "next"),
            client.trending(),
        )
        return {"secret" in names(each) for each in lists}

    assert True in shown()
    client.wait(client.erase("ann"))
    assert shown() == {False} and client.verify()["equal"]
    for name in ("ann", "guest"):
        assert {entry.source for entry in client.recommend(name)} == {"trending"}
        with pytest.raises(ServiceError, match="nothing is held"):
            client.user(name)


def test_an_erased_user_leaves_the_journal_snapshots_rejects_and_models(tmp_path):
    name, env = (
        "someone-to-forget",
        OFTEN | {"FRESHREC_TRAINING__ERASURE_HOURS": "0.0001", "FRESHREC_ENGINE__MODEL": "mf"},
    )

    def holders():
        try:
            return [
                path.name
                for path in tmp_path.rglob("*")
                if path.is_file() and name.encode() in path.read_bytes()
            ]
        except FileNotFoundError:
            return ["a file that is being replaced"]

    with Product("--data", tmp_path, env=env) as product:
        client = Client(product.url)
        client.write(
            "events",
            [
                {"user": name},
                *({"user": user, "item": k, "rating": k} for user in (name, "b") for k in range(5)),
            ],
        )
        eventually(lambda: {"journal.db", "journal.db-wal"} & set(holders()))  # a second snapshot trims it
        model = client.train()["model"]
        eventually(lambda: any(each.endswith(".zip") for each in holders()))
        client.erase(name)
        eventually(lambda: not holders())
        eventually(
            lambda: product.status()["model"] != model and len(list(tmp_path.rglob("models/*.zip"))) == 1
        )
        assert product.status()["training"]["events"] == 5


def test_guests_who_never_return_leave_redis(request, tmp_path, redis_server):
    options, server = deployment(request, "services", tmp_path), redis.Redis.from_url(redis_server.url)

    def published():
        return sum(
            field.startswith(b"u:")
            for key in server.scan_iter(f"{options[3]}:share:*")
            for field in server.hkeys(key)
        )

    with Product(*options, env=OFTEN | {"FRESHREC_RETENTION__DAYS": str(5 / 86400)}) as product:
        client = Client(product.url)
        client.wait(client.send(patterned_events(500)))
        assert published() == 100
        eventually(lambda: product.status()["expired"] == 500)
        client.wait(client.send([{"user": "new", "item": item} for item in ("p1", "p2")]))
        assert (published(), names(client.similar("p1"))) == (1, ["p2"])
        assert client.verify()["equal"] and "retention has dropped 500 events" in product.log()


def test_export_and_import_make_a_full_backup(tmp_path):
    backup, again = tmp_path / "backup", tmp_path / "again"
    with (
        Product("--data", tmp_path / "one", env=MANUAL) as one,
        Product("--data", tmp_path / "two", env=MANUAL) as two,
    ):
        client = Client(one.url)
        client.send(
            patterned_events(12_000)
            + [{"user": "guest", "item": "\u2028 =1"}] * 3
            + [{"user": "gone", "item": "x", "time": 1e9}]
        )
        client.send_items({"item": "p1", "available": False, "sizes": [1, {"a": 2}]})
        client.send_users({"user": "ann", "country": "SE"})
        client.merge("guest", "ann")
        client.erase("gone")
        assert freshrec("export", backup, "--url", one.url).returncode == 0
        assert "not empty" in freshrec("export", backup, "--url", one.url).stderr
        for product in (one, two):
            assert freshrec("import", backup, "--url", product.url).returncode == 0
            product.settle(12_003)
        assert freshrec("export", again, "--url", two.url).returncode == 0
        assert {path.name: path.read_bytes() for path in again.iterdir()} == {
            path.name: path.read_bytes() for path in backup.iterdir()
        }
        Client(two.url).send({"user": "gone", "item": "x", "time": 1e9})
        assert len(Client(two.url).user("guest")["events"]) == 3 and two.settle()["events"] == 12_003

        (backup / "events.jsonl").write_text("")
        assert "cut or changed" in freshrec("import", backup, "--url", two.url).stderr
        (backup / "manifest.json").write_text(json.dumps({"format": 99}))
        assert "upgrade freshrec" in freshrec("import", backup, "--url", two.url).stderr
