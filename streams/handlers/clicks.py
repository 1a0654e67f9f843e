"""Clicks and erasures: the log and the sequences. Lists follow later, from the backlog."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from schemas.events import Click, Event, Forget
from store import backlog, clicks, dead_letters, records, results
from store.clicks import User, Visit
from store.database import Connection
from streams import sequences


def handle_clicks(connection: Connection, events: Sequence[Event]) -> None:
    user_ids = {event.key for event in events}
    clicks.lock_users(connection, user_ids)
    # An erasure goes by event time, so where it stands in the batch makes no difference.
    outdated = _erase(connection, [event for event in events if isinstance(event, Forget)])
    fresh = _store(connection, [event for event in events if isinstance(event, Click)])

    users = clicks.users(connection, user_ids)
    for user_id, visits in fresh.items():
        if sequences.can_append(users[user_id], visits):
            sequences.append(users[user_id], visits)
        else:
            outdated.add(user_id)
    _save(connection, users | _rebuild(connection, outdated), fresh.keys() | outdated)


def prune_clicks(connection: Connection, user_ids: Sequence[str], horizon: datetime) -> None:
    clicks.lock_users(connection, user_ids)
    clicks.delete_before(connection, user_ids, horizon)
    _save(connection, _rebuild(connection, {*user_ids}), {*user_ids})


def _save(connection: Connection, users: dict[str, User], changed_ids: set[str]) -> None:
    changed = [users[user_id] for user_id in changed_ids if users[user_id].item_ids]
    clicks.save_users(connection, changed)
    if empty := [user.user_id for user in users.values() if not user.item_ids]:
        clicks.delete_users(connection, empty)
        results.delete(connection, "recommendations", changed_ids.intersection(empty))
    backlog.add(connection, "recommendations", [user.user_id for user in changed])


def _erase(connection: Connection, forgets: list[Forget]) -> set[str]:
    until = {each.user_id: each.timestamp for each in sorted(forgets, key=lambda e: e.timestamp)}
    if until:
        clicks.erase(connection, until)
        results.delete(connection, "recommendations", until)
        backlog.remove(connection, "recommendations", list(until))
        dead_letters.erase(connection, until)
        records.unlink_erased_askers(connection, until)
    return set(until)


def _store(connection: Connection, batch: list[Click]) -> dict[str, list[Visit]]:
    """Each user's clicks that were not stored before, by event time and then by arrival."""
    erased = clicks.erased_until(connection, {click.user_id for click in batch})
    unique: dict[str, Click] = {}
    for click in batch:
        if click.user_id not in erased or click.timestamp > erased[click.user_id]:
            click.event_id = click.identity()
            unique.setdefault(click.event_id, click)
    new = clicks.insert(connection, list(unique.values()))
    fresh = defaultdict(list)
    for click in sorted(unique.values(), key=lambda click: click.timestamp):
        if click.event_id in new:
            fresh[click.user_id].append((click.item_id, _microsecond(click.timestamp)))
    return fresh


def _microsecond(moment: datetime) -> int:
    return round(moment.timestamp() * 1_000_000)


def _rebuild(connection: Connection, user_ids: set[str]) -> dict[str, User]:
    """From the log, reading back only as far as it takes."""
    users: dict[str, User] = {}
    limit = 4 * sequences.LENGTH
    while pending := user_ids - users.keys():
        for user_id, visits in clicks.latest_visits(connection, pending, limit).items():
            if len(visits) < limit or sequences.suffice(visits):
                users[user_id] = User(user_id)
                if visits:
                    sequences.append(users[user_id], visits)
        limit *= 8
    return users
