"""Dead letters can be closed and pruned, and a result that failed waits for its next try."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute(
        """ALTER TABLE dead_letters
               ADD stored_at timestamptz NOT NULL DEFAULT now(), ALTER body DROP NOT NULL;
           COMMENT ON COLUMN dead_letters.body IS 'NULL once closed, so that it cannot come back';
           ALTER TABLE backlog ADD not_before timestamptz NOT NULL DEFAULT '-infinity'"""
    )


def downgrade() -> None:
    """Only ever run on empty tables, to take an older backup."""
    op.execute(
        """ALTER TABLE dead_letters DROP stored_at, ALTER body SET NOT NULL;
           ALTER TABLE backlog DROP not_before"""
    )
