"""Where the HTTP API listens, and whom it answers."""

from pydantic import BaseModel


class ApiSettings(BaseModel):
    pass
