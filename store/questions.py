"""Questions by their wording and their group, the wordings' vectors, and the experts' labels.

A wording is the number that `wording_key` gives a text. Writers hold the lock `matches`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from store.database import IDS, Connection, as_json, column

_WORDINGS = f"{IDS}::bigint[]"
# An answer is to the wording that its question had at the time.
_ANSWERED = "EXISTS (SELECT FROM answers WHERE (id, wording) = (asked.id, asked.wording))"
_FIRST_ANSWERED = f"""SELECT * FROM asked WHERE canonical_id = wanted AND {_ANSWERED}
                      ORDER BY arrival LIMIT 1"""
_ASKED = f"""SELECT id, event ->> 'text', wording, asked.arrival, coalesce(canonical_id, id),
                    {_ANSWERED} FROM ({{}}) AS asked JOIN questions USING (id)"""

Labels = dict[int, dict[int, int]]  # by one wording and the other


class Asked(NamedTuple):
    id: str
    text: str
    wording: int
    arrival: int
    canonical_id: str
    answered: bool


class Wording(NamedTuple):
    wording: int
    arrival: int | None  # None once no question has it
    revision: int
    vector: bytes | None


def note(connection: Connection, wordings: Mapping[str, int | None]) -> dict[str, int]:
    """Of questions that have just been stored; None for a withdrawn one. Returns their old ones."""
    query = f"SELECT id, wording FROM asked WHERE id = ANY({IDS})"
    old: dict[str, int] = dict(connection.execute(query, [as_json(list(wordings))]).fetchall())
    connection.execute(
        """WITH new AS (SELECT key, value::bigint FROM json_each_text(%s::json)),
                gone AS (DELETE FROM asked USING new WHERE id = key AND value IS NULL)
           INSERT INTO asked SELECT id, value, arrival FROM new JOIN questions ON id = key
           WHERE value IS NOT NULL ON CONFLICT (id) DO UPDATE SET wording = excluded.wording""",
        [as_json(wordings)],
    )
    touched = dict.fromkeys([*old.values(), *wordings.values()])
    connection.execute(
        f"""WITH changed AS (
                INSERT INTO wordings AS old (wording, arrival)
                SELECT touched, (SELECT min(arrival) FROM asked WHERE wording = touched)
                FROM unnest({_WORDINGS}) AS touched
                ON CONFLICT (wording) DO UPDATE SET arrival = excluded.arrival, revision = DEFAULT
                WHERE old.arrival IS DISTINCT FROM excluded.arrival RETURNING wording, arrival)
            DELETE FROM vectors
            WHERE wording = ANY(ARRAY(SELECT wording FROM changed WHERE arrival IS NULL))""",
        [as_json([each for each in touched if each is not None])],
    )
    return old


def has_revision(connection: Connection, revision: int) -> bool:
    return bool(column(connection, "SELECT 1 FROM wordings WHERE revision = %s", [revision]))


def wordings_since(connection: Connection, space: str, revision: int, most: int) -> list[Wording]:
    return _wordings(connection, space, "revision > %s ORDER BY revision LIMIT %s", revision, most)


def these_wordings(connection: Connection, space: str, wordings: Collection[int]) -> list[Wording]:
    return _wordings(connection, space, f"wording = ANY({_WORDINGS})", as_json(list(wordings)))


def _wordings(connection: Connection, space: str, where: str, *given: object) -> list[Wording]:
    query = f"""SELECT wording, arrival, revision,
                    (SELECT vector FROM vectors WHERE wording = wordings.wording AND space = %s)
                FROM wordings WHERE {where}"""
    rows = connection.execute(query, [space, *given], binary=True).fetchall()
    return list(map(Wording._make, rows))


def save_vectors(
    connection: Connection, space: str, wordings: Sequence[int], vectors: bytes
) -> None:
    """`vectors` holds them one after the other, all of one size."""
    connection.execute(
        """INSERT INTO vectors
           SELECT key::bigint, %(space)s,
                  substring(%(vectors)b FROM (n::int - 1) * %(size)s + 1 FOR %(size)s)
           FROM json_array_elements_text(%(keys)s::json) WITH ORDINALITY AS keys (key, n)
           ON CONFLICT DO NOTHING""",
        {
            "space": space,
            "keys": as_json(wordings),
            "vectors": vectors,
            "size": len(vectors) // len(wordings),
        },
    )


def drop_vectors(connection: Connection, but_of: str) -> None:
    """Those of other spaces, and of wordings withdrawn while they were being embedded."""
    query = """DELETE FROM vectors WHERE space <> %s
               OR wording IN (SELECT wording FROM wordings WHERE arrival IS NULL)"""
    connection.execute(query, [but_of])


def by_id(connection: Connection, ids: Collection[str]) -> list[Asked]:
    """In the order of arrival."""
    return _asked(connection, f"SELECT * FROM asked WHERE id = ANY({IDS})", ids)


def first_with(connection: Connection, wordings: Collection[int]) -> dict[int, Asked]:
    query = f"""SELECT first.* FROM unnest({_WORDINGS}) AS wanted, LATERAL (
                    SELECT * FROM asked WHERE wording = wanted ORDER BY arrival LIMIT 1) AS first"""
    return {each.wording: each for each in _asked(connection, query, wordings)}


def first_answered(connection: Connection, canonical_ids: Collection[str]) -> dict[str, Asked]:
    """Among the questions grouped under each of these."""
    query = f"SELECT first.* FROM unnest({IDS}) AS wanted, LATERAL ({_FIRST_ANSWERED}) AS first"
    return {each.canonical_id: each for each in _asked(connection, query, canonical_ids)}


def _asked(connection: Connection, query: str, keys: Collection[object]) -> list[Asked]:
    if not keys:
        return []
    rows = connection.execute(f"{_ASKED.format(query)} ORDER BY 4", [as_json(list(keys))])
    return list(map(Asked._make, rows.fetchall()))


def ids_with(connection: Connection, wordings: Collection[int]) -> list[str]:
    query = f"SELECT id FROM asked WHERE wording = ANY({_WORDINGS}) ORDER BY arrival"
    return column(connection, query, [as_json(list(wordings))])


def served_by(connection: Connection, ids: Collection[str]) -> list[str]:
    """The later members of each group in which one of these is the first with an answer."""
    query = f"""SELECT later.id
                FROM (SELECT id, canonical_id AS wanted FROM asked
                      WHERE id = ANY({IDS}) AND {_ANSWERED}) AS given
                JOIN LATERAL ({_FIRST_ANSWERED}) AS first USING (id)
                JOIN asked AS later
                ON later.canonical_id = wanted AND later.arrival > first.arrival"""
    return column(connection, query, [as_json(list(ids))])


def tie_answers(connection: Connection, given: Collection[str], asked: Collection[str]) -> None:
    """To the wording of their question: answers just `given`, and those that waited for it."""
    connection.execute(
        f"""UPDATE answers SET wording = (SELECT wording FROM asked WHERE asked.id = answers.id)
            WHERE id = ANY({IDS}) OR id = ANY({IDS}) AND wording IS NULL""",
        [as_json(list(given)), as_json(list(asked))],
    )


def regroup(connection: Connection, canonical_ids: Mapping[str, str]) -> None:
    connection.execute(
        """UPDATE asked SET canonical_id = nullif(value, key)
           FROM json_each_text(%s::json) WHERE id = key""",
        [as_json(canonical_ids)],
    )


def note_labels(connection: Connection, pairs: Mapping[str, tuple[int, int, int]]) -> None:
    """Each pair's two wordings, and its label."""
    rows = [
        {"wording": wording, "other": other, "pair_id": key, "label": label}
        for key, (a, b, label) in pairs.items()
        for wording, other in {(a, b), (b, a)}
    ]
    connection.execute(
        """INSERT INTO labels SELECT * FROM json_populate_recordset(NULL::labels, %s::json)
           ON CONFLICT (wording, pair_id) DO UPDATE SET label = excluded.label""",
        [as_json(rows)],
    )


def labels(connection: Connection, wordings: Collection[int]) -> Labels:
    """Where pairs of the same two wordings disagree, the rejection counts."""
    query = f"""SELECT wording, other, min(label) FROM labels
                WHERE wording = ANY({_WORDINGS}) GROUP BY 1, 2"""
    found: Labels = defaultdict(dict)
    for wording, other, label in connection.execute(query, [as_json(list(wordings))]).fetchall():
        found[wording][other] = label
    return found
