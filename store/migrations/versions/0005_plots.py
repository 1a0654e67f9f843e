"""Trees by their plot."""

from alembic import op

revision = "0005"
down_revision = "0004"

_INDEX = """
CREATE INDEX trees_by_plot ON readings (
    ((event ->> 'plot_id') COLLATE "C"),
    (event ? 'height_m'),
    ((event ->> 'timestamp') COLLATE "C") DESC NULLS LAST,
    hashtextextended(id, 0)
) WHERE event ? 'dbh_cm' AND event ->> 'plot_id' IS NOT NULL;
"""
# Crop and height models of that time have other networks. Their scores stay until there are new.
_RETIRED = "UPDATE models SET live = false WHERE name IN ('crop', 'height')"


def upgrade() -> None:
    op.get_bind().exec_driver_sql(_INDEX + _RETIRED)


def downgrade() -> None:
    op.execute("DROP INDEX trees_by_plot; DELETE FROM backlog WHERE result = 'plots'")
