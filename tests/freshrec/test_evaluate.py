import csv
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from freshrec import read_events
from freshrec.cli import app
from recsys.errors import FreshrecError
from tests.support import random_events

ODD_ID = '=SUM(1,"2")'


def write(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def evaluate(*arguments, file="log.csv"):
    result = CliRunner().invoke(
        app, ["evaluate", file, "--model", "related", *arguments], catch_exceptions=False
    )
    assert result.exit_code == 0, result.stderr
    return result


def figures(*arguments):
    return json.loads(evaluate("--json", *arguments).stdout)


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = random_events(0, count=800, users=80, items=60)
    write("log.csv", [event | {"item": ODD_ID} if event["item"] == "5" else event for event in events])


@pytest.mark.parametrize("protocol", ["replay", "leave-one-out", "holdout"])
def test_json_is_all_of_stdout_and_is_repeatable(protocol):
    first, again = (figures("--protocol", protocol) for _ in range(2))
    assert list(first) == ["related", "popular"]
    for name, model in first.items():
        assert 0 < model["ndcg@10"] < model["hr@10"] <= model["recall@20"] < 1
        assert model | {"ms_per_list": 0} == again[name] | {"ms_per_list": 0}
    assert os.listdir() == ["log.csv"]


def test_the_terminal_has_tables_and_a_verdict_and_tells_of_bad_rows():
    with open("log.csv", "a") as file:
        file.write("u1,7,view,yesterday\nu1,7,stare,1772366400\n")
    result = evaluate()
    for text in ("NDCG@10", "Difference from popular", "Known users", "First of a visit", "popular: NDCG@10"):
        assert text in result.stdout
    assert "1 rejected and left out; the first is line 802" in result.stderr and "stare" in result.stderr
    assert Path("freshrec-report.html").exists()


def test_options_come_from_the_settings_and_then_from_set():
    Path("settings.toml").write_text("[engine.models.related]\nhistory = 1\n")
    usual, changed, back = (
        figures(*options)["related"]["ndcg@10"]
        for options in (
            [],
            ["--config", "settings.toml"],
            ["--config", "settings.toml", "--set", "related.history=5"],
        )
    )
    assert usual != changed == figures("--set", "related.history=1")["related"]["ndcg@10"]
    assert changed != back == figures("--set", "related.history=5")["related"]["ndcg@10"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "magic"], "no model 'magic': choose from default, "),
        (["--protocol", "magic"], "no protocol 'magic': choose from replay, "),
        (["--set", "related"], "KEY=VALUE"),
        (["--set", "related.magic=1"], "bad option for the model related"),
        (["--set", "alpha.x=1"], "alpha has no 'x'"),
        (["--candidates", "few"], "numbers such as"),
        (["--candidates", "50"], "add --model default"),
        (["--model", "default", "--candidates", "0"], "bad option"),
        (["--report", "nowhere/report.html"], "cannot write"),
        (["--report", "log.csv"], "one of the files to read"),
        (["--save-split", "log.csv"], "cannot save the split"),
        (["--items", "absent.csv"], "absent.csv"),
        (["--baseline", "absent.csv"], "cannot read absent.csv"),
        (["--baseline", "log.csv"], "needs the columns question and item"),
    ],
)
def test_a_mistake_is_one_clear_line(arguments, message):
    with pytest.raises(FreshrecError, match=message) as error:
        evaluate(*arguments)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"), [("user,item\n", "holds no events"), ("user,item\na,b\n", "too small")]
)
def test_a_log_too_small_is_refused(text, message):
    Path("log.csv").write_text(text)
    with pytest.raises(FreshrecError, match=message):
        evaluate()


def test_a_saved_split_holds_the_past_of_each_round_with_ids_unchanged():
    figures("--save-split", "split")
    events, questions = read("log.csv"), read("split/questions.csv")
    for number, size in enumerate((640, 680, 720, 760), 1):
        saved = read_events(f"split/train-{number}.csv")
        assert [event["item"] for event in saved] == [event["item"] for event in events[:size]]
        assert all(
            size <= int(each["known"]) < size + 40 for each in questions if each["round"] == str(number)
        )
    assert all(events[int(each["known"])]["user"] == each["user"] for each in questions)
    assert len(read("split/live.csv")) == int(questions[-1]["known"])


def test_a_baseline_is_scored_less_own_items_and_unanswered_questions_are_misses():
    figures("--save-split", "split")
    events, questions, answers = read("log.csv"), read("split/questions.csv"), []
    for each in questions[1:]:
        known = int(each["known"])
        own = [event["item"] for event in events[:known] if event["user"] == each["user"]]
        listed = [*own, "not sold here", "nor this", "nor this", events[known]["item"]]
        answers += [
            {"question": each["question"], "item": item, "score": -k} for k, item in enumerate(listed)
        ]
    write("mine.csv", answers[::-1])
    result = evaluate("--json", "--baseline", "mine.csv")
    summary, answered = json.loads(result.stdout), 1 - 1 / len(questions)
    assert summary["baseline"]["hr@10"] == pytest.approx(answered)
    assert summary["baseline"]["ndcg@10"] == pytest.approx(answered / 2)  # third place
    assert summary["related"]["versus"]["baseline"]["intervals"]["ndcg@10"][1] < 0
    assert f"1 of {len(questions)} questions have no answer" in result.stderr
    with pytest.raises(FreshrecError, match="not a question of this split"):
        evaluate("--baseline", "mine.csv", "--questions", "20")


def test_help_loads_no_numerical_library():
    script = "import sys, freshrec.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=60, check=False).returncode == 0


def test_the_report_shows_in_a_browser_with_a_file_name_as_text(tmp_path):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    os.rename("log.csv", name := "<i>shop & co.csv")
    evaluate("--report", "report.html", file=name)
    command = [chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    command += ["--disable-background-networking", "--disable-component-update"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command += ["--dump-dom", (tmp_path / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<h1>&lt;i&gt;shop &amp; co.csv: replay</h1>" in page and "<i>" not in page
    assert page.count("</svg></figure>") + page.count("</svg>\n</figure>") == 2
    assert (
        f"<td>related</td><td>{json.loads(evaluate('--json', file=name).stdout)['related']['ndcg@10']:.4f} "
        in page
    )
    assert " src=" not in page and 'href="http' not in page


def test_holdout_scores_one_list_against_all_of_a_users_test_items():
    baskets = {f"u{k}": "abc" for k in range(4)} | {"me": "a", "other": "z"}
    write("train.csv", [{"user": user, "item": item} for user, items in baskets.items() for item in items])
    write("test.csv", [{"user": "me", "item": item} for item in ("a", "b", "c", "unseen", "unseen2")])
    related = json.loads(evaluate("--test", "test.csv", "--json", file="train.csv").stdout)["related"]
    assert (related["questions"], related["recall@20"], related["hr@10"]) == (1, 0.5, 1)
    assert related["ndcg@10"] == pytest.approx(1.63093 / (1.63093 + 0.5 + 0.43068), abs=1e-5)


def rate(file, *arguments):
    result = CliRunner().invoke(app, ["evaluate", file, *arguments], catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def test_ratings_are_predicted_without_any_rating_of_the_same_pair():
    rng = random.Random(0)
    noise = [{"user": u, "item": i, "rating": rng.randint(1, 5)} for u in range(30) for i in range(30)]
    write("noise.csv", [row | {"time": time} for time in (1e9, 1.1e9) for row in noise])
    found = rate("noise.csv", "--protocol", "ratings", "--set", "mf.regularization=0", "--json")
    assert list(found) == ["mf", "mean"] and found["mf"]["ratings"] == 900
    assert found["mf"]["rmse"] > found["mean"]["rmse"] == pytest.approx(2**0.5, abs=0.05)


def test_rating_errors_are_shown_and_reported_under_both_protocols():
    write(
        "plain.csv", [{"user": u, "item": i, "rating": u % 3 + i % 3} for u in range(30) for i in range(30)]
    )
    for protocol in ("ratings", "holdout"):
        found = rate("plain.csv", "--protocol", protocol, "--model", "item-knn", "--json")["item-knn"]
        assert found["mae"] <= found["rmse"] < 0.3
        assert f"{found['rmse']:.4f}" in rate("plain.csv", "--protocol", protocol, "--model", "item-knn")
        assert "A plot: Rating errors" in Path("freshrec-report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--protocol", "ratings"], "takes 5 events with a rating"),
        (["--protocol", "ratings", "--model", "als"], "als does not predict ratings.*two-tower, mf"),
        (["--protocol", "ratings", "--repeats"], "asks for no lists"),
        (["--protocol", "replay", "--test", "log.csv"], "--test goes with --protocol holdout"),
    ],
)
def test_a_protocol_that_does_not_fit_says_why(arguments, cause):
    with pytest.raises(FreshrecError, match=cause):
        rate("log.csv", *arguments)


def test_the_defaults_beat_surprises_table_on_ml_100k(data_dir):
    published = {"mf": 0.934, "svdpp": 0.915, "nmf": 0.963, "user-knn": 0.951, "item-knn": 0.951}
    models = [f"--model={name}" for name in published]
    found = rate(str(data_dir / "ml-100k/events.csv.gz"), "--protocol", "ratings", "--json", *models)
    assert all(0.88 < found[name]["rmse"] < most for name, most in published.items())
