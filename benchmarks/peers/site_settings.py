"""The servers that a peer is to use, and Quix Streams set up for them."""

import os
from typing import Any

from psycopg.conninfo import conninfo_to_dict, make_conninfo

URL = make_conninfo(os.environ["AGRISTREAM_DATABASE_URL"], options="-c search_path=public")
KAFKA, PREFIX = os.environ["AGRISTREAM_KAFKA"], os.environ["AGRISTREAM_TOPIC_PREFIX"]


def quix(topic: str) -> tuple[Any, Any]:
    """An application and its data frame. At least once, which is its fastest guarantee."""
    from quixstreams import Application

    app = Application(
        KAFKA,
        consumer_group=f"{PREFIX}peer",
        auto_offset_reset="earliest",
        commit_interval=1,
        loglevel="WARNING",
    )
    return app, app.dataframe(app.topic(PREFIX + topic))


def sink(table: str, key: str, **conflicts: bool) -> Any:
    from quixstreams.sinks.community.postgresql import PostgreSQLSink

    return PostgreSQLSink(
        **conninfo_to_dict(URL),
        table_name=table,
        primary_key_columns=key,
        schema_auto_update=False,
        include_metadata=False,
        **conflicts,
    )
