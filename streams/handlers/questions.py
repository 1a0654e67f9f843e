"""Questions, their answers, and labelled pairs."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from schemas.events import Answer, Event, Pair, Question
from store import clicks, records, results
from store.database import Connection, lock
from streams.handlers.upserts import unseen, upsert
from streams.matches import Matcher


def handle_questions(connection: Connection, events: Sequence[Event], matcher: Matcher) -> None:
    lock(connection, "matches")  # all writers of questions share it, which puts them in one order
    events = unseen(connection, "questions", events)
    upsert(connection, records.pairs, [each for each in events if isinstance(each, Pair)])
    answers = upsert(connection, records.answers, [e for e in events if isinstance(e, Answer)])
    asked = _unlinked(connection, [each for each in events if isinstance(each, Question)])
    questions = upsert(connection, records.questions, asked)

    due = questions.added + questions.edited
    if outdated := questions.edited + answers.added + answers.edited:
        due += results.matches_naming(connection, outdated)
    if due:
        matcher.refresh(connection, due, edited=questions.edited)


def unlink_questions(connection: Connection, user_ids: Collection[str]) -> None:
    """The questions of erased users stay, for others to find, but no longer say who asked."""
    lock(connection, "matches")
    stored = records.questions.get(connection, records.questions_by(connection, user_ids))
    unlinked = _unlinked(connection, list(stored.values()))
    records.questions.update(connection, {q.key: q for q in unlinked if q.user_id is None})


def _unlinked(connection: Connection, questions: list[Question]) -> list[Question]:
    erased = clicks.erased_until(connection, {each.user_id for each in questions if each.user_id})
    return [
        replace(each, user_id=None)
        if (until := erased.get(each.user_id or "")) and (each.timestamp or until) <= until
        else each
        for each in questions
    ]
