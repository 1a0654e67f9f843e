"""Dead letters can name several users, be closed and be pruned; failed results can wait."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute(
        """DROP INDEX dead_letters_user_hash_idx;
           ALTER TABLE dead_letters RENAME user_hash TO user_hashes;
           ALTER TABLE dead_letters
               ALTER user_hashes TYPE bytea[] USING array_remove(ARRAY[user_hashes], NULL),
               ADD stored_at timestamptz NOT NULL DEFAULT now(), ALTER body DROP NOT NULL;
           CREATE INDEX ON dead_letters USING gin (user_hashes) WITH (fastupdate = off);
           CREATE INDEX ON outbox (key);
           COMMENT ON COLUMN dead_letters.body IS 'NULL once closed, so that it cannot come back';
           ALTER TABLE backlog ADD not_before timestamptz NOT NULL DEFAULT '-infinity'"""
    )


def downgrade() -> None:
    """Only ever run on empty tables, to take an older backup."""
    op.execute(
        """DROP INDEX dead_letters_user_hashes_idx, outbox_key_idx;
           ALTER TABLE dead_letters
               ALTER user_hashes TYPE bytea USING NULL, DROP stored_at, ALTER body SET NOT NULL;
           ALTER TABLE dead_letters RENAME user_hashes TO user_hash;
           CREATE INDEX ON dead_letters (user_hash);
           ALTER TABLE backlog DROP not_before"""
    )
