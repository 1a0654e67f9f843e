"""Settings, from environment variables that start with AGRISTREAM_."""

import re
from math import inf
from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from agristream.settings.api import ApiSettings
from agristream.settings.feeds import FeedSettings, mapping_source
from agristream.settings.monitoring import MonitoringSettings
from agristream.settings.retraining import RetrainingSettings
from schemas.errors import AgristreamError


def _days(given: str | float) -> float:
    if str(given).lower() in ("forever", "inf"):
        return inf
    if not re.fullmatch(r"\d+(\.\d*)?", str(given)) or not 1 <= float(given) <= 36_500:
        raise ValueError("give a number of days from 1 to 36500, or `forever`")
    return float(given)


def _servers(value: str) -> str:
    for server in value.split(","):
        found = re.fullmatch(r"(kafka://)?([\w.-]+|\[[\w:.%]+\])(:(\d{1,5}))?", server.strip())
        if not found or int(found[4] or 0) > 65_535:
            raise ValueError(
                "write host:port,host:port; a login goes in AGRISTREAM_KAFKA_USERNAME and _PASSWORD"
            )
    return value


Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Secret = Annotated[str | None, Field(repr=False)]
Days = Annotated[float, BeforeValidator(_days)]
Capitals = BeforeValidator(lambda text: text and text.upper())
Protocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


class Settings(BaseSettings, ApiSettings, FeedSettings, MonitoringSettings, RetrainingSettings):
    model_config = SettingsConfigDict(env_prefix="AGRISTREAM_", env_ignore_empty=True)

    home: Folder = platformdirs.user_data_path("agristream")
    database_url: Secret = None
    kafka: Annotated[str, AfterValidator(_servers)] | None = None
    kafka_security_protocol: Annotated[Protocol | None, Capitals] = None
    kafka_sasl_mechanism: Annotated[Mechanism, Capitals] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: Secret = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_key_password: Secret = None
    kafka_retention_days: Days | None = None  # None leaves existing topics as they are
    retention_days: Days = inf
    topic_prefix: str = Field(default="agristream.", pattern=r"^[\w.-]{1,200}$")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    question_encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    cache: Folder = platformdirs.user_cache_path("agristream")
    maven_url: Secret = None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        sources = init_settings, env_settings
        path = (env_settings() | init_settings()).get("mapping_file")
        return (*sources, mapping_source(settings_cls, Path(path))) if path else sources

    @property
    def encoder(self) -> str | None:
        """A folder, a name on a model hub, or None for no pretrained encoder."""
        given = self.question_encoder
        if given.lower() == "none":
            return None
        if (folder := Path(given).expanduser()).is_dir():
            return str(folder)
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", given):
            raise AgristreamError(
                "AGRISTREAM_QUESTION_ENCODER is no folder, no hub name such as owner/model, and "
                "not `none`"
            )
        return given

    @property
    def kafka_protocol(self) -> Protocol:
        """A password never travels in the clear unless that is asked for by name."""
        if self.kafka_security_protocol:
            return self.kafka_security_protocol
        if self.kafka_username or self.kafka_password:
            return "SASL_SSL"
        return "SSL" if self.kafka_ca_file or self.kafka_cert_file else "PLAINTEXT"

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        protocol, login = self.kafka_protocol, (self.kafka_username, self.kafka_password)
        if protocol != "PLAINTEXT" and self.kafka is None:
            raise ValueError(f"{protocol} needs the brokers named in AGRISTREAM_KAFKA")
        if not all(login) if "SASL" in protocol else any(login):
            needs = "needs" if "SASL" in protocol else "would ignore"
            raise ValueError(f"{protocol} {needs} AGRISTREAM_KAFKA_USERNAME and _PASSWORD")
        if "SSL" not in protocol and (self.kafka_ca_file or self.kafka_cert_file):
            raise ValueError(f"{protocol} would ignore AGRISTREAM_KAFKA_CA_FILE and _CERT_FILE")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("AGRISTREAM_KAFKA_KEY_FILE needs AGRISTREAM_KAFKA_CERT_FILE")
        self.require_distinct_topics(self.topic_prefix)
        return self


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:  # whose own message would quote the values
        problems = (
            "".join(f"AGRISTREAM_{str(name).upper()}: " for name in found["loc"][:1])
            + "".join(f"{name}: " for name in found["loc"][1:] if name != "[key]")
            + found["msg"].removeprefix("Value error, ")
            for found in error.errors()
        )
        raise AgristreamError("; ".join(problems)) from None
    except SettingsError as error:
        name = "".join(re.findall(r'field "(\w+)"', str(error))).upper()
        raise AgristreamError(f"AGRISTREAM_{name} is not JSON: {error.__cause__}") from None
