"""How a platform's own topics and field names map to ours."""

from pydantic import BaseModel


class FeedSettings(BaseModel):
    pass
