"""How to sign in to Kafka, for each of the clients."""

import ssl
from typing import Any, Literal

from recsys.config import Config
from recsys.errors import FreshrecError


class KafkaSecurity(Config, frozen=True, kw_only=True):
    tls: bool | None = None  # by default, whenever anything else here is set
    ca: str | None = None  # PEM files
    certificate: str | None = None
    key: str | None = None
    username: str | None = None
    password: str | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"

    def __post_init__(self) -> None:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")

    def __repr__(self) -> str:
        return "KafkaSecurity(…)"

    def client_options(self) -> dict[str, Any]:
        """kafka-python and aiokafka spell these alike."""
        options: dict[str, Any] = {"security_protocol": self._protocol()}
        if self.username:
            options |= {
                "sasl_mechanism": self.mechanism,
                "sasl_plain_username": self.username,
                "sasl_plain_password": self.password,
            }
        return options | ({"ssl_context": self._context()} if self._is_tls() else {})

    def librdkafka_options(self) -> dict[str, Any]:
        options = {"security.protocol": self._protocol()}
        if self.username and self.password is not None:
            options |= {
                "sasl.mechanism": self.mechanism,
                "sasl.username": self.username,
                "sasl.password": self.password,
            }
        if self._is_tls():
            trusted = ssl.get_default_verify_paths()  # the same that the other clients trust
            options["ssl.ca.location"] = self.ca or trusted.cafile or trusted.capath or "probe"
            if self.certificate:
                options["ssl.certificate.location"] = self.certificate
                options["ssl.key.location"] = self.key or self.certificate
        return options

    def _is_tls(self) -> bool:
        return bool(self.ca or self.certificate or self.username) if self.tls is None else self.tls

    def _protocol(self) -> str:
        return ("SASL_" if self.username else "") + ("SSL" if self._is_tls() else "PLAINTEXT")

    def _context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise FreshrecError(
                f"cannot read the ca, certificate or key of [kafka_security]: {error}"
            ) from None
        return context
