"""The examples of the docs."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ops.product import Product
from tests.system.conftest import eventually

PAGE = (Path(__file__).parents[2] / "docs" / "integrating.md").read_text()


@pytest.fixture(scope="module")
def demo():
    with Product(command="demo", env={"FRESHREC_TRAINING__AUTOMATIC": "false"}) as product:
        eventually(lambda: "their top picks are" in product.log())
        assert "simulated" in product.log()
        yield product


def examples(language, demo):
    found = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    assert found
    return [code.replace("http://127.0.0.1:8080", demo.url) for code in found]


def test_curl(demo):
    for line in examples("sh", demo)[0].splitlines():
        answer = json.loads(subprocess.check_output(f"{line} --noproxy '*' --fail", shell=True, timeout=60))
        assert answer.get("accepted") or answer.get("items") or answer["reason"]


def test_python(demo):
    for code in examples("python", demo):
        assert "-" in subprocess.check_output(
            [sys.executable, "-W", "error", "-c", code], text=True, timeout=60
        )


def test_javascript(demo, page):
    page.goto(f"{demo.url}/healthz")
    with page.expect_console_message(lambda message: message.type == "log") as logged:
        page.evaluate(f"async () => {{ {examples('js', demo)[0]} }}")
    assert len(logged.value.args[0].json_value()) == 3


def test_the_model_of_the_contributors_page_works():
    page = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text()
    use = """
model = Recommender(model="acclaimed")
model.add_events({"user": user, "item": item, "rating": item} for user in "ab" for item in (1, 5, 3))
print(*[each.item for each in model.recommend(items=[3])])
"""
    imports = "from freshrec import Recommender\nfrom recsys.registry import MODELS, Spec\n"
    code = imports + "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)) + use
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=200) == "5 1\n"
