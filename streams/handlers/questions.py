"""Questions, their answers, and labelled pairs."""

from collections.abc import Iterator, Sequence

from models.questions.features import wording_key
from schemas.events import Answer, Event, Pair, Question
from store import backlog, questions, records
from store.database import Connection, lock
from streams.handlers.upserts import unseen, upsert
from streams.matches import Matcher, dependants


def handle_questions(connection: Connection, events: Sequence[Event], matcher: Matcher) -> None:
    lock(connection, "matches")  # all writers of questions share it, which puts them in one order
    events = unseen(connection, "questions", events)
    corrected = _label(connection, [each for each in events if isinstance(each, Pair)])
    due, changed, moved = dict.fromkeys(corrected), set[str](), dict[str, int | None]()
    for asked, given in _runs(events):
        added, edited, _ = upsert(connection, records.questions, asked)
        answers = upsert(connection, records.answers, given)
        wordings = {
            key: None if question.withdrawn else wording_key(question.text)
            for key, question in (added | edited).items()
        }
        old = questions.note(connection, wordings) if wordings else {}
        questions.tie_answers(connection, answers.added | answers.edited, wordings)
        due |= dict.fromkeys(wordings)
        changed.update(edited, answers.added, answers.edited)
        moved |= {key: wordings[key] for key in edited if wordings[key] != old.get(key)}

    if changed:
        outdated = dependants(connection, changed)
        if new_wordings := {wording for wording in moved.values() if wording is not None}:
            outdated.update(matcher.near(connection, new_wordings))
        backlog.add(connection, "matches", sorted(outdated - due.keys()))
    if due:
        matcher.refresh(connection, list(due))
    # Last, because erasures wait for this until commit, and so do the clicks behind them.
    askers = {each.user_id for each in events if isinstance(each, Question) and each.user_id}
    records.unlink_erased_askers(connection, askers)


def _runs(events: Sequence[Event]) -> Iterator[tuple[list[Question], list[Answer]]]:
    """Stretches in which a question comes at most once, and then at most one answer to it.

    So each answer meets the wording that it followed, however the events were batched.
    """
    asked: dict[str, Question] = {}
    given: dict[str, Answer] = {}
    for event in events:
        if isinstance(event, Question | Answer):
            if event.key in given or (isinstance(event, Question) and event.key in asked):
                yield [*asked.values()], [*given.values()]
                asked, given = {}, {}
            if isinstance(event, Question):
                asked[event.key] = event
            else:
                given[event.key] = event
    if asked or given:
        yield [*asked.values()], [*given.values()]


def _label(connection: Connection, pairs: Sequence[Pair]) -> list[str]:
    """Store the pairs, and return the questions whose matches they may correct."""
    added, edited, _ = upsert(connection, records.pairs, pairs)
    labels = {
        key: (wording_key(pair.text_a), wording_key(pair.text_b), pair.label)
        for key, pair in (added | edited).items()
    }
    if not labels:
        return []
    questions.note_labels(connection, labels)
    first = questions.first_with(connection, {each for row in labels.values() for each in row[:2]})
    both_asked = [row[:2] for row in labels.values() if row[0] in first and row[1] in first]
    return questions.ids_with(connection, {each for row in both_asked for each in row})
