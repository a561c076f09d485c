"""Seeded fuzzing of the API, from its own description."""

from urllib.parse import urlencode

import pytest
import schemathesis
from hypothesis import HealthCheck, assume, given, settings
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from freshrec import Client
from ops.product import Product
from tests.support import patterned_events
from tests.system.conftest import MANUAL


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    with Product("--data", tmp_path_factory.mktemp("fuzzed"), env=MANUAL) as product:
        client = Client(product.url)
        client.wait(client.send(patterned_events(200) + [{"user": k % 2, "item": k} for k in range(4)]))
        yield product
        product.settle()
        assert client.verify()["equal"]
        assert "Traceback" not in product.log() and "restarting" not in product.log()


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_no_call_fails_stalls_or_breaks_its_description(fuzzed, mode):
    operations = [
        each.ok() for each in schemathesis.openapi.from_url(f"{fuzzed.url}/openapi.json").get_all_operations()
    ]
    checks, called = [response_schema_conformance, content_type_conformance], set()
    for operation in operations:
        has_input = operation.definition.raw.get("parameters") or "requestBody" in operation.definition.raw
        if operation.path == "/v1/train" or not (has_input or mode.is_positive):
            continue  # training takes no input, and seconds

        @given(operation.as_strategy(generation_mode=mode))
        @settings(max_examples=30, suppress_health_check=list(HealthCheck))
        def call(case):
            called.add(case.operation.label)
            assume(len(urlencode(case.query or {}, doseq=True)) < 60_000)  # the server refuses a longer URL
            status = case.call_and_validate(checks=checks, timeout=30).status_code
            assert status < 500 or (
                status == 504 and "timeout" in str([case.query, case.body])
            )  # as it asked

        call()
    assert len(called) > 15
