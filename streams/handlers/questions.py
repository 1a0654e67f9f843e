"""Questions, their answers, and labelled pairs."""

from collections.abc import Sequence

from schemas.events import Answer, Event, Pair, Question
from store import backlog, records, results
from store.database import Connection, lock
from streams.handlers.upserts import unseen, upsert
from streams.matches import Matcher


def handle_questions(connection: Connection, events: Sequence[Event], matcher: Matcher) -> None:
    lock(connection, "matches")  # all writers of questions share it, which puts them in one order
    events = unseen(connection, "questions", events)
    upsert(connection, records.pairs, [each for each in events if isinstance(each, Pair)])
    answers = upsert(connection, records.answers, [e for e in events if isinstance(e, Answer)])
    asked = [each for each in events if isinstance(each, Question)]
    added, edited = upsert(connection, records.questions, asked)

    if outdated := [*edited, *answers.added, *answers.edited]:
        backlog.add(connection, "matches", results.matches_naming(connection, outdated))
    if added or edited:
        matcher.refresh(connection, [*added, *edited], list(edited))
    # Last, because erasures wait for this until commit, and so do the clicks behind them.
    records.unlink_erased_askers(connection, {each.user_id for each in asked if each.user_id})
