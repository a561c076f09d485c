"""What can be checked of the compose file, Prometheus's and Grafana's without Docker or Grafana."""

import json
import re
import subprocess
from pathlib import Path

import yaml

from freshrec.settings import load_settings
from ops.dashboards import DASHBOARDS, FOLDER, dashboard

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())


def test_the_alerts_pass_their_unit_tests(promtool):
    folder = ROOT / "ops" / "prometheus"
    for arguments in (
        ["check", "config", "--syntax-only", "prometheus.yml"],
        ["test", "rules", "alerts_test.yml"],
    ):
        subprocess.run([promtool, *arguments], cwd=folder, check=True, timeout=120)
    alerts = re.findall(r"alert: (\w+)", (folder / "alerts.yml").read_text())
    assert alerts and all(name in (folder / "alerts_test.yml").read_text() for name in alerts)


def test_the_dashboard_files_are_current():
    assert {path.stem: json.loads(path.read_text()) for path in FOLDER.iterdir()} == {
        name: dashboard(name) for name in DASHBOARDS
    }


def test_every_service_is_pinned_checked_and_on_loopback():
    assert {"kafka", "redis", "worker", "trainer", "lookup", "prometheus", "grafana"} < COMPOSE[
        "services"
    ].keys()
    for name, service in COMPOSE["services"].items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"])
        assert "healthcheck" in service or service["profiles"] == ["demo"], name
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for volume in (each.partition(":")[0] for each in service.get("volumes", ())):
            assert volume in COMPOSE["volumes"] or (ROOT / volume).exists()
        secrets = [
            value for key, value in service.get("environment", {}).items() if re.search("KEY|PASSWORD", key)
        ]
        assert all(re.fullmatch(r"\$\{\w+:\?.*\}", value) for value in secrets)
    assert re.search(r"^USER [1-9]", (ROOT / "ops" / "Dockerfile").read_text(), re.MULTILINE)


def test_the_roles_settings_are_sound(monkeypatch):
    for name, value in COMPOSE["services"]["worker"]["environment"].items():
        monkeypatch.setenv(name, re.sub(r"\$\{.*\}", "k" * 32, str(value)))
    settings = load_settings(None)
    scraped = yaml.safe_load((ROOT / "ops/prometheus/prometheus.yml").read_text())["scrape_configs"][0][
        "dns_sd_configs"
    ]
    assert settings.keys.of("read") and [each["port"] for each in scraped] == [
        settings.metrics_port,
        settings.port,
    ]
