"""The history of what was live, training runs, live outcomes, and vectors of several spaces."""

from alembic import op

revision = "0006"
down_revision = "0005"

_UP = """
-- Only ever added to. A model's last row says what serves.
CREATE TABLE switches (
    name text,
    number bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    cause text NOT NULL,
    version text,  -- NULL for the fallback
    pinned boolean NOT NULL DEFAULT false,
    trial text,  -- the version that serves this share of the users
    share double precision NOT NULL DEFAULT 0,
    PRIMARY KEY (name, number)
);
INSERT INTO switches (name, at, cause, version)
    SELECT name, trained_at, 'promote', version FROM models WHERE live;
ALTER TABLE models DROP live;

CREATE FUNCTION in_trial(user_id text, trial text, share double precision) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ('x' || encode(substr(user_hash(trial || ' ' || user_id), 1, 4), 'hex'))::bit(32)::bigint
           < share * 4294967296;

CREATE TABLE runs (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    variant text NOT NULL,
    cause text NOT NULL,
    started timestamptz NOT NULL DEFAULT clock_timestamp(),
    ended timestamptz,
    outcome text NOT NULL DEFAULT 'running',
    detail text NOT NULL DEFAULT '',
    version text,
    extent json
);
CREATE INDEX ON runs (name, number);

-- How the live model did on a reading whose outcome it had not learned.
CREATE TABLE outcomes (
    name text,
    id id,
    number bigint GENERATED ALWAYS AS IDENTITY,
    version text NOT NULL,
    loss double precision NOT NULL,
    hit boolean NOT NULL,
    PRIMARY KEY (name, id)
);
CREATE INDEX ON outcomes (version, number);

-- A space is the model and the lexicon that made the vector.
CREATE TABLE vectors (
    wording bigint,
    space text,
    vector bytea NOT NULL,
    PRIMARY KEY (wording, space)
);
INSERT INTO vectors SELECT wording, space, vector FROM wordings WHERE vector IS NOT NULL;
ALTER TABLE wordings DROP space, DROP vector;

CREATE INDEX clicks_by_arrival ON clicks USING brin (arrival) WITH (autosummarize = on);
CREATE INDEX pairs_by_revision ON pairs (revision);
CREATE INDEX crops_by_revision ON readings (revision) WHERE event ? 'crop';
CREATE INDEX heights_by_revision ON readings (revision) WHERE event ? 'height_m';
"""
_DOWN = """
DROP TABLE switches, runs, outcomes, vectors;
DROP FUNCTION in_trial;
DROP INDEX clicks_by_arrival, pairs_by_revision, crops_by_revision, heights_by_revision;
ALTER TABLE wordings ADD space text, ADD vector bytea;
ALTER TABLE models ADD live boolean NOT NULL DEFAULT false;
CREATE UNIQUE INDEX ON models (name) WHERE live;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_UP)


def downgrade() -> None:
    op.get_bind().exec_driver_sql(_DOWN)
