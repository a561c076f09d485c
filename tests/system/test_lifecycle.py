"""Starting, stopping and being killed."""

import itertools
import signal
import socket
import threading

import psutil
import pytest

from freshrec import Client, ServiceError
from ops.product import Product
from ops.server import free_port
from tests.support import names, patterned_events
from tests.system.conftest import MANUAL, deployment, eventually, freshrec


def children_of(product):
    children = psutil.Process(product.process.pid).children(recursive=True)
    return {child.cmdline()[-1]: child for child in children if "freshrec.child" in child.cmdline()}


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("backend", ["embedded", "services"])
def test_kill_9_loses_no_acknowledged_event_and_counts_none_twice(request, backend, tmp_path):
    often = {"FRESHREC_SNAPSHOT_MINUTES": "0.002"}
    with Product(*deployment(request, backend, tmp_path), env=MANUAL | often) as product:
        client, acknowledged, numbers = Client(product.url, retries=0), [], itertools.count()

        def write():
            for number in itertools.islice(numbers, 5000):
                try:
                    client.send({"user": "a", "item": number})
                except ServiceError:
                    return
                acknowledged.append(str(number))

        for enough in (300, 600):
            writer = threading.Thread(target=write)
            writer.start()
            eventually(lambda: len(acknowledged) > enough and any(tmp_path.glob("*/*/snapshots/*.zip")))  # noqa: B023
            product.kill()
            writer.join()
            product.start()
        held = [event["item"] for event in client.user("a")["events"]]
        assert len(held) == len(set(held))
        assert set(acknowledged) <= set(held) and len(held) <= len(acknowledged) + 2
        assert client.verify()["equal"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_the_parent(tmp_path, number):
    with Product("--data", tmp_path) as product:
        children = children_of(product)
        assert set(children) == {"worker", "trainer"}
        product.process.send_signal(number)
        assert product.process.wait(60) == (-number if number == signal.SIGKILL else 0)
        eventually(lambda: all(map(is_gone, children.values())))
        assert "Traceback" not in product.log()


def test_a_killed_worker_is_restarted_while_lookups_go_on(tmp_path):
    with Product("--data", tmp_path) as product:
        client = Client(product.url)
        client.wait(client.send([{"user": "a", "item": "x"}, {"user": "a", "item": "y"}]))
        children_of(product)["worker"].kill()
        assert names(client.similar("x")) == ["y"]
        receipt = client.send({"user": "a", "item": "z"})
        assert set(names(client.similar("x", after=receipt, timeout=60))) == {"y", "z"}


def test_a_model_is_trained_unasked_and_is_there_after_a_restart(tmp_path):
    with Product("--data", tmp_path) as product:
        Client(product.url).send(patterned_events(1500))
        model = eventually(lambda: product.status()["model"])
        product.stop()
        assert len(list(tmp_path.glob("*/*/snapshots/*.zip"))) == 1
        product.start()
        assert product.settle(1500)["model"] == model


def test_import_then_status(tmp_path):
    (tmp_path / "events.csv").write_text("user,item,time\na,x,1772366400\na,y,1772366460\nb,x,soon\n")
    (tmp_path / "items.csv").write_text("item,title\ny,Why\n")
    with Product("--data", tmp_path) as product:
        result = freshrec(
            "import", tmp_path / "events.csv", "--items", tmp_path / "items.csv", "--url", product.url
        )
        assert result.returncode == 1 and "'soon'" in result.stdout
        assert Client(product.url).similar("x", details=True)[0].attributes == {"title": "Why"}
        assert ["events", "2"] in map(str.split, freshrec("status", "--url", product.url).stdout.splitlines())


def assert_one_line(result, cause):
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and cause in result.stderr


def test_a_busy_port_gives_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_line(freshrec("serve", "--data", tmp_path, "--port", taken.getsockname()[1]), "--port")


def test_a_busy_data_directory_gives_one_line(tmp_path):
    with Product("--data", tmp_path):
        assert_one_line(freshrec("serve", "--data", tmp_path, "--port", free_port()), "another freshrec")


@pytest.mark.parametrize("command", ["serve", "worker"])
@pytest.mark.parametrize(("option", "address"), [("--kafka", "{}"), ("--redis", "redis://:secret@{}")])
def test_an_unreachable_service_gives_one_line(tmp_path, command, option, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{closed.getsockname()[1]}"
        result = freshrec(command, "--data", tmp_path, "--port", free_port(), option, address.format(where))
    assert_one_line(result, f"cannot use {option[2:].title()} at {where}")
    assert "secret" not in result.stderr
