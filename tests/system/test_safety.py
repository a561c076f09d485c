"""Keys, browsers, secrets and what may be opened."""

import ast
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from freshrec import Client
from ops.product import Product, Role
from ops.server import free_port
from tests.system.conftest import MANUAL, eventually, freshrec

KEYS = {scope: f"{scope}-0123456789abcdef" for scope in ("write", "read", "admin")}
KEYED = MANUAL | {f"FRESHREC_KEYS__{scope.upper()}": key for scope, key in KEYS.items()}
OPEN = {"/healthz", "/readyz"}


def test_each_key_opens_its_own_calls_and_no_others(tmp_path):
    with (
        Product("--data", tmp_path, env=KEYED) as product,
        httpx.Client(base_url=product.url, trust_env=False, timeout=60) as http,
    ):
        calls = [
            (method, path)
            for path, methods in http.get("/openapi.json").json()["paths"].items()
            for method in methods
        ]

        def opened(key):
            headers = {"authorization": f"Bearer {key}"} if key else {}
            return {
                (m, path)
                for m, path in calls
                if path not in OPEN and http.request(m, path, headers=headers).status_code not in (401, 403)
            }

        assert opened(None) == opened("wrong-0123456789abcdef") == set()
        assert opened(KEYS["write"]) == {("post", "/v1/events")}
        assert not {path for _, path in opened(KEYS["read"])} & {
            "/v1/users",
            "/v1/export",
            "/v1/events",
            "/v1/items",
            "/v1/train",
        }
        assert ("get", "/v1/recommendations") in opened(KEYS["read"])
        assert len(opened(KEYS["admin"])) == len(calls) - len(OPEN)
        assert Client(product.url, key=KEYS["write"]).send({"user": "a", "item": "x"}).accepted == 1
        assert "valid key" in freshrec("status", "--url", product.url).stderr
        shown = (
            product.log()
            + str(product.status())
            + http.get("/metrics", headers={"authorization": f"Bearer {KEYS['read']}"}).text
        )
        assert "freshrec_events" in shown and "0123456789abcdef" not in shown


def test_a_lone_workers_metrics_take_a_key_too(tmp_path):
    with Role("worker", "--data", tmp_path, env=KEYED) as worker, httpx.Client(trust_env=False) as http:

        def status(**headers):
            try:
                return http.get(f"{worker.url}/metrics", headers=headers).status_code
            except httpx.ConnectError:
                return None

        assert (eventually(status), status(authorization=f"Bearer {KEYS['read']}")) == (401, 200)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_there_is_no_start_on_another_address_without_keys(tmp_path, host):
    result = freshrec("serve", "--data", tmp_path, "--port", free_port(), "--host", host)
    assert result.returncode == 1 and "it takes keys" in result.stderr


@pytest.mark.parametrize(
    ("variable", "value"),
    [("FRESHREC_KEYS__READ", "hunter2"), ("FRESHREC_REDIS", "redis://:hunter2/x@127.0.0.1:1")],
)
def test_a_bad_secret_is_not_repeated(tmp_path, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    result = freshrec("worker", "--data", tmp_path)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "hunter2" not in result.stderr


def test_a_page_in_a_real_browser_cannot_use_a_keyless_service_but_can_with_a_key(page, site, tmp_path):
    script = """async ([url, key]) => {
        const body = '{"user": "page", "item": "x"}', headers = key ? {authorization: `Bearer ${key}`} : {};
        await fetch(`${url}/v1/events`, {method: "POST", body, mode: "no-cors"}).catch(() => {});
        const sent = fetch(`${url}/v1/events`, {method: "POST", body, headers});
        return sent.then(response => response.status, () => "blocked");
    }"""
    page.goto(site)
    for env, key, outcome, events in ((MANUAL, None, "blocked", 0), (KEYED, KEYS["write"], 202, 1)):
        with Product("--data", tmp_path, env=env) as product:
            assert page.evaluate(script, [product.url, key]) == outcome
            assert page.evaluate(
                "url => fetch(url).then(r => r.status, () => 0)", f"{product.url}/v1/trending"
            ) in (0, 401)
            assert product.settle()["events"] == events


def test_a_journal_from_a_later_release_is_refused_untouched(tmp_path):
    with Product("--data", tmp_path, env=MANUAL) as product:
        Client(product.url).send({"user": "a", "item": "x"})
    with closing(sqlite3.connect(tmp_path / "freshrec" / "journal.db")) as journal:
        with journal:
            journal.execute("INSERT INTO journal (payload) VALUES (?)", (b"\x63 from the future",))
        before = journal.execute("SELECT * FROM journal").fetchall(), sorted(tmp_path.rglob("*.zip"))
        result = freshrec("serve", "--data", tmp_path, "--port", free_port())
        assert result.returncode == 1 and "has format 99" in result.stderr
        assert (
            journal.execute("SELECT * FROM journal").fetchall(),
            sorted(tmp_path.rglob("*.zip")),
        ) == before


def test_nothing_is_unpickled():
    root = Path(__file__).parents[2]
    sources = [
        path
        for package in ("freshrec", "recsys", "serving", "streams")
        for path in (root / package).rglob("*.py")
    ]
    for node in (node for path in sources for node in ast.walk(ast.parse(path.read_text()))):
        imported = (
            [alias.name for alias in node.names]
            if isinstance(node, ast.Import)
            else [getattr(node, "module", "")]
        )
        assert not {"pickle", "marshal", "shelve", "joblib", "multiprocessing"} & set(imported)
        assert not (isinstance(node, ast.keyword) and node.arg == "allow_pickle" and node.value.value)
    assert len(sources) > 100
