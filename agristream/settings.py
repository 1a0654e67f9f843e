"""Settings, from environment variables that start with AGRISTREAM_."""

from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from schemas.errors import AgristreamError

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="AGRISTREAM_", env_ignore_empty=True)

    home: Folder = platformdirs.user_data_path("agristream")
    database_url: str | None = Field(default=None, repr=False)
    kafka: str | None = Field(default=None, pattern=r"^[^,\s]+(,\s*[^,\s]+)*$")
    topic_prefix: str = Field(default="agristream.", pattern=r"^[\w.-]{1,200}$")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cache: Folder = platformdirs.user_cache_path("agristream")
    maven_url: str | None = Field(default=None, repr=False)


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"AGRISTREAM_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise AgristreamError("; ".join(problems)) from None
