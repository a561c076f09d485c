"""Uses an installed freshrec as a new user would: `python -m ops.installed ENVIRONMENT [--train]`."""

import re
import subprocess
import sys
import time
from pathlib import Path

import httpx

from ops.product import Product

_EVENTS = "user_id,item_id\nann,tea\nann,milk\nbob,tea\n"
_DEMO_SECONDS = 120
_MANUAL = {"FRESHREC_TRAINING__AUTOMATIC": "false"}


def check(environment: Path, train: bool) -> None:
    program = [str(environment / "bin" / "freshrec")]
    # Unset, so that the checkout cannot stand in for a file that the package lacks.
    env = _MANUAL | {"PYTHONPATH": "", "NUMBA_CACHE_DIR": ""}

    def run(*arguments: object) -> str:
        return subprocess.check_output([*program, *map(str, arguments)], text=True, env={}, timeout=600)

    with Product(command="demo", env=env, program=program) as demo:
        deadline = time.monotonic() + _DEMO_SECONDS
        while "their top picks are" not in demo.log():
            assert time.monotonic() < deadline, demo.log()
            time.sleep(0.1)
        _check_console(demo.url)
    kernels = {path: path.stat().st_mtime for path in environment.rglob("recsys/**/*.nbc")}
    assert kernels, "the demo cached no kernel"

    (file := environment / "events.csv").write_text(_EVENTS)
    with Product("--data", environment / "data", env=env, program=program) as service:
        assert all(path.stat().st_mtime == time for path, time in kernels.items()), "kernels compiled again"
        assert "3 events accepted" in run("import", file, "--url", service.url)
        assert _get(f"{service.url}/v1/recommendations?user=bob").json()["items"][0]["item"] == "milk"
        if train:
            assert '"promoted": true' in run("train", "--json", "--url", service.url)
    print(f"{environment.name}: the demo, the console, the kernel cache and an import work.")


def _check_console(url: str) -> None:
    """Follows every link from the page to its files, and from each script to the next."""
    waiting, seen = set(re.findall(r'"console/([\w.]+)"', _get(url).text)), set()
    while waiting:
        seen.add(name := waiting.pop())
        waiting |= set(re.findall(r'from "\./([\w.]+)"', _get(f"{url}/console/{name}").text)) - seen
    assert {"style.css", "shop.js"} <= seen


def _get(url: str) -> httpx.Response:
    return httpx.get(url, trust_env=False).raise_for_status()


if __name__ == "__main__":
    check(Path(sys.argv[1]), "--train" in sys.argv)
