"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "commits",
        sa.Column("seq", INT64, autoincrement=False, nullable=False),
        sa.Column("at", INT64, nullable=False),
        sa.Column("viewers", sa.LargeBinary(), nullable=False),
        sa.Column("subjects", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "counters",
        sa.Column("subject", INT64, autoincrement=False, nullable=False),
        sa.Column("view", sa.Double(), nullable=False),
        sa.Column("like", sa.Double(), nullable=False),
        sa.Column("share", sa.Double(), nullable=False),
        sa.Column("comment", sa.Double(), nullable=False),
        sa.Column("click", sa.Double(), nullable=False),
        sa.Column("dwell", sa.Double(), nullable=False),
        sa.Column("hide", sa.Double(), nullable=False),
        sa.Column("doubt", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("subject"),
    )
    op.create_table(
        "days",
        sa.Column("day", INT64, autoincrement=False, nullable=False),
        sa.Column("epoch", INT64, server_default="0", nullable=False),
        sa.Column("published", INT64, server_default="0", nullable=False),
        sa.Column("touched", INT64, server_default="0", nullable=False),
        sa.Column("bronze_expired", sa.Integer(), server_default="0", nullable=False),
        sa.Column("batched_at", INT64, nullable=True),
        sa.Column("report", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("day"),
    )
    op.create_table(
        "exact_tallies",
        sa.Column("day", INT64, nullable=False),
        sa.Column("epoch", INT64, nullable=False),
        sa.Column("subject", INT64, nullable=False),
        sa.Column("hours", sa.LargeBinary(), nullable=False),
        sa.Column("breakdowns", TEXT, nullable=True),
        sa.Column("sketch", sa.LargeBinary(), nullable=True),
        sa.Column("viewers", sa.LargeBinary(), nullable=False),
        sa.Column("viewer_hours", sa.LargeBinary(), nullable=False),
    )
    op.create_index("exact_tallies_by_day", "exact_tallies", ["day", "epoch", "subject"], unique=True)
    op.create_table(
        "files",
        sa.Column("path", TEXT, autoincrement=False, nullable=False),
        sa.Column("dataset", TEXT, nullable=False),
        sa.Column("day", INT64, nullable=False),
        sa.Column("rows", INT64, nullable=False),
        sa.Column("added_at", INT64, nullable=False),
        sa.Column("state", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("path"),
    )
    op.create_index("files_by_day", "files", ["dataset", "day"], unique=False)
    op.create_index("files_by_state", "files", ["state"], unique=False)
    op.create_table(
        "history",
        sa.Column("day", INT64, autoincrement=False, nullable=False),
        sa.Column("viewer", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("seq", INT64, autoincrement=False, nullable=False),
        sa.Column("events", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("day", "viewer", "seq"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "leases",
        sa.Column("name", TEXT, autoincrement=False, nullable=False),
        sa.Column("holder", TEXT, nullable=False),
        sa.Column("until", INT64, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "live_tallies",
        sa.Column("hour", INT64, nullable=False),
        sa.Column("subject", INT64, nullable=False),
        sa.Column("epoch", INT64, nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("counts", sa.LargeBinary(), nullable=False),
        sa.Column("sketch", sa.LargeBinary(), nullable=False),
    )
    op.create_index("live_tallies_by_hour", "live_tallies", ["hour", "subject", "epoch", "part"], unique=True)
    op.create_table(
        "offsets",
        sa.Column("stream", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("entry", TEXT, nullable=False),
        sa.Column("activity", INT64, nullable=False),
        sa.Column("received_at", INT64, nullable=False),
        sa.PrimaryKeyConstraint("stream"),
    )
    op.create_table(
        "quality",
        sa.Column("day", INT64, autoincrement=False, nullable=False),
        sa.Column("platform", TEXT, autoincrement=False, nullable=False),
        sa.Column("version", TEXT, autoincrement=False, nullable=False),
        sa.Column("country", TEXT, autoincrement=False, nullable=False),
        sa.Column("events", INT64, nullable=False),
        sa.Column("duplicates", INT64, nullable=False),
        sa.Column("late", INT64, nullable=False),
        sa.Column("impressions", INT64, nullable=False),
        sa.Column("unviewable", INT64, nullable=False),
        sa.Column("bots", INT64, nullable=False),
        sa.Column("views", INT64, nullable=False),
        sa.PrimaryKeyConstraint("day", "platform", "version", "country"),
    )
    op.create_table(
        "trust",
        sa.Column("viewer", INT64, autoincrement=False, nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("at", INT64, nullable=False),
        sa.PrimaryKeyConstraint("viewer"),
    )
