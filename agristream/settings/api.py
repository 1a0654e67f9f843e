"""Where the HTTP API listens, and whom it answers."""

from pydantic import BaseModel, Field


class ApiSettings(BaseModel):
    api_host: str = "127.0.0.1"
    api_port: int | None = Field(default=None, ge=1, le=65_535)  # None for the home's own
    read_key: str | None = Field(default=None, repr=False)  # None for the home's own, likewise
    write_key: str | None = Field(default=None, repr=False)
    admin_key: str | None = Field(default=None, repr=False)
