"""A bare consumer with the click handler's SQL: no Faust, no validation, no lists."""

import asyncio
import os
from collections import defaultdict
from datetime import datetime
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer

from store import backlog, clicks
from store.database import Connection, connect
from streams import sequences


class Click(msgspec.Struct, gc=False):
    event_id: str
    user_id: str
    item_id: str
    timestamp: datetime


def store(connection: Connection, batch: list[Any]) -> None:
    user_ids, visits = {each.user_id for each in batch}, defaultdict(list)
    clicks.lock_users(connection, user_ids)
    clicks.erased_until(connection, user_ids)
    new = clicks.insert(connection, batch)
    for each in batch:
        if each.event_id in new:
            visits[each.user_id].append((each.item_id, int(each.timestamp.timestamp() * 1e6)))
    users = clicks.users(connection, visits)
    for user_id, user in users.items():
        sequences.append(user, visits[user_id])
    clicks.save_users(connection, list(users.values()))
    backlog.add(connection, "recommendations", list(users))


async def main() -> None:
    decode = msgspec.json.Decoder(Click).decode
    consumer = AIOKafkaConsumer(
        os.environ["AGRISTREAM_TOPIC_PREFIX"] + "clicks",
        bootstrap_servers=os.environ["AGRISTREAM_KAFKA"],
        auto_offset_reset="earliest",
    )
    with connect(os.environ["AGRISTREAM_DATABASE_URL"]) as connection:
        await consumer.start()
        while True:
            for records in (await consumer.getmany(timeout_ms=1_000)).values():
                with connection.transaction():
                    store(connection, [decode(record.value) for record in records])


if __name__ == "__main__":
    asyncio.run(main())
