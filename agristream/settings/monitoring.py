"""Where the roles serve their metrics, and how they log."""

from typing import Annotated, Literal

from pydantic import BaseModel, PlainValidator


def _port(given: object) -> int | Literal["off"]:
    if (text := str(given).lower()) == "off":
        return "off"
    if not (text.isdecimal() and 0 < int(text) < 65_536):
        raise ValueError("give a port from 1 to 65535, or `off`")
    return int(text)


class MonitoringSettings(BaseModel):
    metrics_host: str = "127.0.0.1"
    metrics_port: Annotated[int | Literal["off"], PlainValidator(_port)] | None = None  # any free
    log_format: Literal["text", "json"] | None = None  # JSON, unless on a terminal
