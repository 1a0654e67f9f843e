"""The newest clicks can be found, for trending items."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute("CREATE INDEX ON clicks (timestamp)")


def downgrade() -> None:
    op.execute("DROP INDEX clicks_timestamp_idx")
