"""Questions by their wording, with stored vectors and groups; the operator's lexicon."""

from alembic import op

from models.questions.features import wording_key

revision = "0004"
down_revision = "0003"

_TABLES = """
-- The questions that are not withdrawn. One that heads its group has no canonical_id.
CREATE TABLE asked (
    id id PRIMARY KEY,
    wording bigint NOT NULL,
    arrival bigint NOT NULL,
    canonical_id id
);
CREATE INDEX ON asked (wording, arrival);
CREATE INDEX ON asked (canonical_id, arrival) WHERE canonical_id IS NOT NULL;

CREATE TABLE wordings (
    wording bigint PRIMARY KEY,
    arrival bigint,  -- of the first question that has it, if any still does
    revision bigint NOT NULL DEFAULT nextval('revisions'),
    space text,  -- the model and the lexicon that made the vector
    vector bytea
);
CREATE INDEX ON wordings (revision);

-- Each pair, once in each direction.
CREATE TABLE labels (
    wording bigint,
    other bigint NOT NULL,
    pair_id id,
    label smallint NOT NULL,
    PRIMARY KEY (wording, pair_id)
);

ALTER TABLE answers ADD wording bigint;  -- of the question, when it was answered

CREATE TABLE lexicon (digest text PRIMARY KEY, entries json NOT NULL);
"""
_DERIVED = """
INSERT INTO wordings (wording, arrival) SELECT wording, min(arrival) FROM asked GROUP BY 1;
UPDATE answers SET wording = asked.wording FROM asked WHERE asked.id = answers.id;
INSERT INTO backlog (result, ids)
    SELECT 'matches', array_agg(id) FROM asked GROUP BY arrival / 1000 ORDER BY arrival / 1000;
"""


def upgrade() -> None:
    run = op.get_bind().exec_driver_sql
    run(_TABLES)
    questions = run(
        "SELECT id, event ->> 'text', arrival FROM questions WHERE NOT event @> %s",
        ('{"withdrawn": true}',),
    )
    if asked := [(key, wording_key(text), arrival) for key, text, arrival in questions]:
        run("INSERT INTO asked VALUES (%s, %s, %s)", asked)
    labels: list[tuple[int, int, str, int]] = []
    for key, pair in run("SELECT id, event FROM pairs"):
        a, b = wording_key(pair["text_a"]), wording_key(pair["text_b"])
        labels += {(a, b, key, pair["label"]), (b, a, key, pair["label"])}
    if labels:
        run("INSERT INTO labels VALUES (%s, %s, %s, %s)", labels)
    run(_DERIVED)
    # Question models of that time held the encoder alone, which cannot decide on a pair.
    run("UPDATE models SET live = false WHERE name = 'questions'")


def downgrade() -> None:
    op.execute("DROP TABLE asked, wordings, labels, lexicon; ALTER TABLE answers DROP wording")
