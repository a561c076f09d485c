"""A deployment of three workers, and what can go wrong with it."""

import resource
import signal
import subprocess
import threading
import time
import zipfile
from contextlib import ExitStack, closing, contextmanager, suppress

import redis

from freshrec import Client, ServiceError
from ops.product import Product, Role
from ops.services import Kafka, Redis
from streams.cluster import Cluster

SETTINGS = {
    "FRESHREC_SNAPSHOT_MINUTES": "0.05",
    "FRESHREC_TRAINING__AUTOMATIC": "false",
    "FRESHREC_ENGINE__MODEL": "als",  # it trains in seconds
    "FRESHREC_PARTITIONS": "4",
}
FREEZE_SECONDS = 7, 12  # past the consumer group's session of 6
TOPIC = "freshrec.events"


class Deployment(ExitStack):
    """Roles that die are started again by `tend`, as a supervisor would."""

    def __init__(self, directory, env=()):
        super().__init__()
        self.data, self._thaws, self.crashes = directory / "data", {}, []
        self.data.mkdir(parents=True)
        self.kafka, self.redis = Kafka(directory / "kafka"), Redis(directory / "redis")
        options, env = (
            ["--data", self.data, "--kafka", self.kafka.address, "--redis", self.redis.url],
            SETTINGS | dict(env),
        )
        self.workers = [
            Role("worker", *options, env=env, log_path=directory / f"worker-{k}.log") for k in range(3)
        ]
        self.trainer = Role("trainer", *options, env=env, log_path=directory / "trainer.log")
        self.lookup = Product(*options, command="lookup", env=env, log_path=directory / "lookup.log")
        self.client = Client(self.lookup.url)

    def start(self):
        mount = ["mount", "-t", "tmpfs", "-o", "size=400m", "none", self.data]
        self.has_own_disk = subprocess.run(mount, capture_output=True, check=False).returncode == 0
        if self.has_own_disk:
            self.callback(subprocess.run, ["umount", "--lazy", self.data], check=False)
        for server in (self.kafka, self.redis, *self.workers, self.trainer, self.lookup):
            self.enter_context(server)
        self.callback(self.tend, thaw_all=True, restart=False)

    def tend(self, thaw_all=False, restart=True):
        for role, due in list(self._thaws.items()):
            if thaw_all or time.monotonic() > due:
                del self._thaws[role]
                role.process.send_signal(signal.SIGCONT)
        for role in (*self.workers, self.trainer):
            if restart and not role.running:
                last_words = role.log().rstrip().rpartition("\n")[2]
                if role.process.returncode > 0 and "Kafka" not in last_words:  # none can start without it
                    self.crashes.append(last_words)
                role.start()

    def wait(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.tend()
            time.sleep(0.1)

    def freeze(self, role, rng):
        role.process.send_signal(signal.SIGSTOP)
        self._thaws[role] = time.monotonic() + rng.uniform(*FREEZE_SECONDS)

    def train_soon(self):
        def train():
            with suppress(ServiceError):
                self.client.train()

        threading.Thread(target=train, daemon=True).start()

    @contextmanager
    def full_disk(self):
        """Where a small disk cannot be mounted, the roles are forbidden to grow any file."""
        if self.has_own_disk:
            with suppress(OSError), open(self.data / "filler", "wb", buffering=0) as file:
                for _ in range(401):
                    file.write(bytes(1 << 20))
            yield
            (self.data / "filler").unlink()
            return
        for limit in (0, resource.RLIM_INFINITY):
            for role in (*self.workers, self.trainer):
                with suppress(ProcessLookupError):
                    resource.prlimit(role.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            if not limit:
                yield


def kill_worker(deployment, rng):
    rng.choice(deployment.workers).kill()


def freeze_worker(deployment, rng):
    deployment.freeze(rng.choice(deployment.workers), rng)


def kill_trainer(deployment, rng):
    deployment.train_soon()
    deployment.wait(rng.uniform(0, 3))
    deployment.trainer.kill()


def freeze_trainer(deployment, rng):
    deployment.train_soon()
    deployment.freeze(deployment.trainer, rng)


def restart_broker(deployment, rng):
    deployment.kafka.kill()
    deployment.kafka.start()


def restart_redis(deployment, rng):
    """It comes back with what it held a moment before."""
    with redis.Redis.from_url(deployment.redis.url) as server:
        server.save()
    deployment.wait(rng.uniform(0, 1))
    deployment.redis.kill()
    deployment.redis.start()


def flush_redis(deployment, rng):
    with redis.Redis.from_url(deployment.redis.url) as server:
        server.flushall()


def damage_snapshot(deployment, rng):
    """Only while the one before is sound: freshrec keeps two, and does not claim to survive losing both."""
    for _ in range(300):
        with suppress(OSError, ValueError, zipfile.BadZipFile):
            *_, older, newest = sorted(deployment.data.rglob("snapshots/*.zip"))
            with zipfile.ZipFile(older) as archive:
                if archive.testzip() is None:
                    _damage(newest, rng)
                    return kill_worker(deployment, rng)
        deployment.wait(0.1)
    raise AssertionError("no two sound snapshots were written in 30 s")


def damage_model(deployment, rng):
    _damage(max(deployment.data.rglob("models/*.zip"), key=lambda path: path.stat().st_mtime), rng)
    kill_worker(deployment, rng)


def fill_disk(deployment, rng):
    with deployment.full_disk():
        deployment.wait(4)  # longer than the time between snapshots


def add_partition(deployment, rng):
    with closing(Cluster(deployment.kafka.address, "freshrec")) as cluster:
        count = cluster.describe(TOPIC)[1] + 1
        with cluster.admin() as admin:
            admin.create_partitions({TOPIC: count})


def _damage(path, rng):
    with open(path, "r+b") as file:
        file.seek(int(path.stat().st_size * rng.uniform(0.1, 0.8)))
        file.write(rng.randbytes(200))


FAULTS = [
    kill_worker,
    freeze_worker,
    kill_trainer,
    freeze_trainer,
    restart_broker,
    restart_redis,
    flush_redis,
    damage_snapshot,
    damage_model,
    fill_disk,
    add_partition,
]
