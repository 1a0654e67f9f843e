"""TLS and SASL, for kafka-python and aiokafka alike."""

import ssl
from dataclasses import dataclass, field
from typing import Any

from schemas.errors import ServiceError


@dataclass(frozen=True)
class Security:
    tls: ssl.SSLContext | None = None
    mechanism: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.mechanism else "") + ("SSL" if self.tls else "PLAINTEXT")

    @property
    def options(self) -> dict[str, Any]:
        options = {"security_protocol": self.protocol, "ssl_context": self.tls}
        if self.mechanism is None:
            return options
        return options | {
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    def try_out(self, server: str) -> bool:
        """Whether the server's port is open. Raises if it refuses these settings, and says why.

        It asks through aiokafka, because kafka-python reports every refusal as a timeout.
        """
        import asyncio

        from aiokafka.conn import collect_hosts, create_conn
        from aiokafka.errors import BrokerResponseError, KafkaError

        async def connect() -> None:
            ((host, port, _),) = collect_hosts([server])
            (await create_conn(host, port, request_timeout_ms=2_000, **self.options)).close()

        try:
            asyncio.run(connect())
        except (KafkaError, OSError, ValueError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, ssl.SSLCertVerificationError):
                reason = f"its certificate is refused ({cause.verify_message})"
                hint = "AGRISTREAM_KAFKA_CA_FILE"
            elif isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
                reason, hint = f"it refuses TLS ({cause.reason})", "AGRISTREAM_KAFKA_CERT_FILE"
            elif isinstance(cause, BrokerResponseError):
                reason = f"it refuses the login by {self.mechanism} ({type(cause).__name__})"
                hint = "AGRISTREAM_KAFKA_USERNAME, _PASSWORD and _SASL_MECHANISM"
            else:
                return isinstance(error, KafkaError | ConnectionResetError | ssl.SSLError)
            raise ServiceError(f"Kafka at {server}: {reason}: see {hint}") from None
        return True
