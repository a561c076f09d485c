"""Topics that are not ours, on a Kafka with SASL, TLS and ACLs, and a Redis with TLS and a password."""

import json
import re
from contextlib import closing

import pytest
import redis
import trustme
from confluent_kafka import Producer
from confluent_kafka import admin as acl
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from freshrec import Client
from ops.product import Product
from ops.server import free_port
from ops.services import Kafka, Redis
from streams.cluster import Cluster
from tests.conftest import serve
from tests.system.conftest import MANUAL, freshrec

PASSWORD = "s3cret-word"
SOURCE = '[[source]]\ntopic = "{}"\nuser = "who"\nitem = "lines[].sku"\nstart = "{}"\n'


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name in ("server", "client"):
        issued = authority.issue_cert("127.0.0.1", common_name=name)
        key = load_pem_private_key(issued.private_key_pem.bytes(), None)  # Kafka reads only PKCS #8
        text = (
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            + issued.cert_chain_pems[0].bytes()
        )
        (folder / f"{name}.pem").write_bytes(text)
    return folder


@pytest.fixture(scope="module")
def broker(certificates, tmp_path_factory):
    """Its plain listener is the administrator's. Others may read the topics `shop.*`, and create none."""
    ports = {"SASL_SSL": free_port(), "SSL": free_port()}
    login = "org.apache.kafka.common.security.{} required {};".format
    settings = {
        "listeners": ",".join(f"{protocol}://127.0.0.1:{port}" for protocol, port in ports.items()),
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
        + ",".join(f"{protocol}:{protocol}" for protocol in ports),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login(
            "plain.PlainLoginModule", f'user_app="{PASSWORD}"'
        ),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login("scram.ScramLoginModule", ""),
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates / "ca.pem",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    for server in serve(Kafka(tmp_path_factory.mktemp("kafka"), settings=settings)):
        admin, server.ports = acl.AdminClient({"bootstrap.servers": server.address}), ports
        rights = [
            acl.AclBinding(
                kind,
                prefix,
                acl.ResourcePatternType.PREFIXED,
                "User:*",
                "*",
                acl.AclOperation.READ,
                acl.AclPermissionType.ALLOW,
            )
            for kind, prefix in ((acl.ResourceType.TOPIC, "shop."), (acl.ResourceType.GROUP, "test-"))
        ]
        scram = acl.UserScramCredentialUpsertion(
            "app", acl.ScramCredentialInfo(acl.ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
        )
        for future in [
            *admin.create_acls(rights).values(),
            *admin.alter_user_scram_credentials([scram]).values(),
        ]:
            future.result(30)
        yield server


@pytest.fixture(scope="module")
def redis_url(certificates, tmp_path_factory):
    port, pem = free_port(), certificates / "server.pem"
    options = [
        "--tls-port",
        port,
        "--tls-cert-file",
        pem,
        "--tls-key-file",
        pem,
        "--tls-auth-clients",
        "no",
        "--requirepass",
        PASSWORD,
    ]
    for _ in serve(Redis(tmp_path_factory.mktemp("redis"), options=options)):
        yield f"rediss://:{PASSWORD}@127.0.0.1:{port}?ssl_ca_certs={certificates / 'ca.pem'}"


def make_topic(server, name, configs=None):
    with closing(Cluster(server.address, "unused")) as cluster:
        cluster.ensure_topic(name, 2, configs)
    return name


def produce(server, topic, user, codec="none", **options):
    producer = Producer({"bootstrap.servers": server.address, "compression.type": codec})
    record = {
        "who": user,
        "lines": [{"sku": "x"}, {"sku": "y"}],
        "padding": "z" * 2000,
    }  # so that it is compressed
    producer.produce(topic, user and json.dumps(record), key="k", **options)
    assert producer.flush(30) == 0


def options_for(tmp_path, namespace, address, settings):
    (tmp_path / "settings.toml").write_text(settings)
    return [
        "--data",
        tmp_path,
        "--namespace",
        namespace,
        "--kafka",
        address,
        "--config",
        tmp_path / "settings.toml",
    ]


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-512", "certificate"])
def test_a_team_that_may_only_read_its_topic(broker, redis_url, certificates, tmp_path, namespace, way):
    topic = make_topic(broker, f"shop.{way}")
    identity = (
        f'certificate = "{certificates}/client.pem"'
        if way == "certificate"
        else f'username = "app"\npassword = "{PASSWORD}"\nmechanism = "{way}"'
    )
    settings = (
        f'journal = "embedded"\n[kafka_security]\nca = "{certificates}/ca.pem"\n{identity}\n'
        + SOURCE.format(topic, "earliest")
    )
    address = f"127.0.0.1:{broker.ports['SSL' if way == 'certificate' else 'SASL_SSL']}"
    options = [*options_for(tmp_path, namespace, address, settings), "--redis", redis_url]
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        produce(broker, topic, codec, codec)
    produce(broker, topic, None)
    with Product(*options, env=MANUAL) as product:
        status = product.settle(8)
        assert (
            status["skipped"],
            status["rejected"],
            Client(product.url).similar("x", "count")[0].score,
        ) == (1, 0, 4)
        assert PASSWORD not in product.log() + str(status)
    result = freshrec("doctor", *options)
    assert result.returncode == 0 and PASSWORD not in result.stdout, result.stdout
    assert all(f"'{codec}' view 'x'" in result.stdout for codec in ("gzip", "snappy", "lz4", "zstd"))


@pytest.mark.parametrize(
    ("password", "topic", "cause"),
    [
        ("wrong", "shop.any", "(?i)authentication"),
        (PASSWORD, "private", "private is missing or may not be read"),
        (PASSWORD, "shop.any", 'journal = "embedded"'),
    ],
)
def test_what_is_refused_is_named(broker, certificates, tmp_path, namespace, password, topic, cause):
    settings = (
        f'[kafka_security]\nca = "{certificates}/ca.pem"\nusername = "app"\npassword = "{password}"\n'
        + SOURCE.format(make_topic(broker, topic), "earliest")
    )
    options = options_for(tmp_path, namespace, f"127.0.0.1:{broker.ports['SASL_SSL']}", settings)
    for command in ("worker", "doctor"):
        result = freshrec(command, *options)
        assert result.returncode == 1 and re.search(cause, result.stdout + result.stderr), result


def test_a_source_starts_where_it_is_told_to_and_only_once(broker, tmp_path, namespace):
    latest, dated = make_topic(broker, "latest"), make_topic(broker, "dated", {"retention.ms": "-1"})
    produce(broker, latest, "too early")
    produce(broker, dated, "too early", timestamp=1_700_000_000_000)
    produce(broker, dated, "in time", timestamp=1_750_000_000_000)
    options = options_for(
        tmp_path,
        namespace,
        broker.address,
        SOURCE.format(latest, "latest") + SOURCE.format(dated, "2025-01-01"),
    )
    with Product(*options, env=MANUAL) as product:
        product.settle(2)
        product.kill()
        produce(broker, latest, "while it was down")
        product.start()
        assert product.settle(4)["users"] == 2


def test_the_doctor_finds_eviction_short_retention_and_a_bad_mapping(broker, redis_url, tmp_path, namespace):
    produce(broker, topic := make_topic(broker, "brief", {"retention.ms": "600000"}), "a")
    options = options_for(
        tmp_path, namespace, broker.address, SOURCE.format(topic, "earliest").replace("sku", "id")
    )
    with redis.Redis.from_url(redis_url) as server:
        server.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
        result = freshrec("doctor", *options, "--redis", redis_url)
        server.config_set("maxmemory", "0")
    assert result.returncode == 1
    assert all(
        text in result.stdout
        for text in ("allkeys-lru", "for 10 minutes", "rejected: item is missing", "journal will be created")
    )
    with closing(Cluster(broker.address, namespace)) as cluster:
        assert not cluster.exists(f"{namespace}.journal")
