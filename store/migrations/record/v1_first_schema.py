"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("key", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("deleted", sa.Integer(), server_default="0", nullable=False),
        sa.Column("private", sa.Integer(), server_default="0", nullable=False),
        sa.Column("follower_count", sa.Integer(), server_default="0", nullable=False),
        sa.Column("following_count", sa.Integer(), server_default="0", nullable=False),
        sa.Column("buckets", INT64, nullable=False),
        sa.Column("created_at", INT64, nullable=False),
        sa.Column("analytics_consent", sa.Integer(), server_default="1", nullable=False),
        sa.Column("name", TEXT, nullable=True),
        sa.Column("username", TEXT, nullable=True),
        sa.Column("folded_username", TEXT, nullable=True),
        sa.Column("email", TEXT, nullable=True),
        sa.Column("folded_email", TEXT, nullable=True),
        sa.Column("avatar_url", TEXT, nullable=True),
        sa.Column("bio", TEXT, nullable=True),
        sa.Column("custom", TEXT, server_default="{}", nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index(
        "accounts_by_email",
        "accounts",
        ["folded_email"],
        unique=True,
        sqlite_where=sa.text("folded_email IS NOT NULL"),
        postgresql_where=sa.text("folded_email IS NOT NULL"),
    )
    op.create_index("accounts_by_id", "accounts", ["id"], unique=True)
    op.create_index(
        "accounts_by_username",
        "accounts",
        ["folded_username"],
        unique=True,
        sqlite_where=sa.text("folded_username IS NOT NULL"),
        postgresql_where=sa.text("folded_username IS NOT NULL"),
    )
    op.create_index(
        "accounts_closing",
        "accounts",
        ["key"],
        unique=False,
        sqlite_where=sa.text("deleted = 1"),
        postgresql_where=sa.text("deleted = 1"),
    )
    op.create_table(
        "activity",
        sa.Column("seq", INT64, autoincrement=False, nullable=False),
        sa.Column("account", sa.Integer(), nullable=False),
        sa.Column("post", INT64, nullable=False),
        sa.Column("action", TEXT, nullable=False),
        sa.Column("at", INT64, nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "attachments",
        sa.Column("post", INT64, autoincrement=False, nullable=False),
        sa.Column("place", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("media", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("post", "place"),
        sqlite_with_rowid=False,
    )
    op.create_index("attachments_by_media", "attachments", ["media"], unique=False)
    op.create_table(
        "bots",
        sa.Column("account", sa.Integer(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("account"),
    )
    op.create_table(
        "changes",
        sa.Column("seq", INT64, autoincrement=False, nullable=False),
        sa.Column("at", INT64, nullable=False),
        sa.Column("kind", sa.Integer(), nullable=False),
        sa.Column("subject", INT64, nullable=False),
        sa.Column("other", sa.Integer(), nullable=True),
        sa.Column("former_flags", sa.Integer(), nullable=True),
        sa.Column("former_until", INT64, nullable=True),
        sa.Column("former_since", INT64, nullable=True),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index(
        "changes_of_ties",
        "changes",
        ["subject", "seq"],
        unique=False,
        sqlite_where=sa.text("other IS NOT NULL"),
        postgresql_where=sa.text("other IS NOT NULL"),
    )
    op.create_table(
        "corrections",
        sa.Column("seq", INT64, autoincrement=False, nullable=False),
        sa.Column("at", INT64, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("account", sa.Integer(), nullable=True),
        sa.Column("version", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "excluded_clients",
        sa.Column("version", TEXT, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_table(
        "experiments",
        sa.Column("name", TEXT, autoincrement=False, nullable=False),
        sa.Column("control", TEXT, nullable=False),
        sa.Column("treatment", TEXT, nullable=False),
        sa.Column("percent", sa.Double(), nullable=False),
        sa.Column("started_at", INT64, nullable=False),
        sa.Column("stopped_at", INT64, nullable=True),
        sa.Column("reason", TEXT, nullable=True),
        sa.Column("report", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "head",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("position", INT64, nullable=False),
        sa.Column("horizon", INT64, nullable=False),
        sa.Column("clock", INT64, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("account", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("key", TEXT, autoincrement=False, nullable=False),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("posts", TEXT, nullable=False),
        sa.Column("at", INT64, nullable=False),
        sa.PrimaryKeyConstraint("account", "key"),
    )
    op.create_index("idempotency_keys_by_age", "idempotency_keys", ["at"], unique=False)
    op.create_table(
        "marks",
        sa.Column("account", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("post", INT64, autoincrement=False, nullable=False),
        sa.Column("kind", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("seq", INT64, nullable=False),
        sa.PrimaryKeyConstraint("account", "post", "kind"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "marks_by_post", "marks", ["post", "kind", "seq", "account"], unique=False, postgresql_where=sa.text("seq > 0")
    )
    op.create_table(
        "media",
        sa.Column("id", TEXT, autoincrement=False, nullable=False),
        sa.Column("owner", sa.Integer(), nullable=False),
        sa.Column("state", TEXT, nullable=False),
        sa.Column("content_type", TEXT, nullable=False),
        sa.Column("size", INT64, nullable=False),
        sa.Column("changed_at", INT64, nullable=False),
        sa.Column("error", TEXT, nullable=True),
        sa.Column("description", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("media_by_owner", "media", ["owner"], unique=False)
    op.create_index("media_by_state", "media", ["state", "changed_at"], unique=False)
    op.create_table(
        "models",
        sa.Column("name", TEXT, autoincrement=False, nullable=False),
        sa.Column("created_at", INT64, nullable=False),
        sa.Column("manifest", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "muted_words",
        sa.Column("account", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("folded", TEXT, autoincrement=False, nullable=False),
        sa.Column("phrase", TEXT, nullable=False),
        sa.Column("until", INT64, nullable=True),
        sa.PrimaryKeyConstraint("account", "folded"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "posts",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("post", INT64, nullable=False),
        sa.Column("at", INT64, nullable=False),
        sa.Column("seq", INT64, nullable=False),
        sa.Column("ended", INT64, server_default="0", nullable=False),
        sa.Column("author", sa.Integer(), nullable=False),
        sa.Column("channel", INT64, nullable=True),
        sa.Column("answers", sa.Integer(), server_default="0", nullable=False),
        sa.Column("quoted_author", sa.Integer(), server_default="0", nullable=False),
        sa.Column("likes", sa.Integer(), server_default="0", nullable=False),
        sa.Column("reposts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("replies", sa.Integer(), server_default="0", nullable=False),
        sa.Column("length", sa.Integer(), server_default="0", nullable=False),
        sa.Column("flags", sa.Integer(), server_default="0", nullable=False),
        sa.Column("media_kind", sa.Integer(), server_default="0", nullable=False),
        sa.Column("duration_ms", sa.Integer(), server_default="0", nullable=False),
        sa.Column("topic", sa.Integer(), server_default="0", nullable=False),
        sa.Column("created_at", INT64, nullable=False),
        sa.Column("edited_at", INT64, nullable=True),
        sa.Column("reply_to", INT64, nullable=True),
        sa.Column("quote_of", INT64, nullable=True),
        sa.Column("external_id", TEXT, nullable=True),
        sa.Column("fingerprint", TEXT, nullable=True),
        sa.Column("text", TEXT, server_default="", nullable=False),
        sa.Column("topics", TEXT, server_default="[]", nullable=False),
        sa.Column("media", TEXT, server_default="[]", nullable=False),
        sa.Column("custom", TEXT, server_default="{}", nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("posts_by_channel", "posts", ["channel", "at", "post"], unique=False, postgresql_include=["id"])
    op.create_index(
        "posts_by_external_id",
        "posts",
        ["external_id"],
        unique=True,
        sqlite_where=sa.text("external_id IS NOT NULL"),
        postgresql_where=sa.text("external_id IS NOT NULL"),
    )
    op.create_index(
        "posts_by_fingerprint",
        "posts",
        ["fingerprint"],
        unique=True,
        sqlite_where=sa.text("fingerprint IS NOT NULL"),
        postgresql_where=sa.text("fingerprint IS NOT NULL"),
    )
    op.create_index("posts_by_seq", "posts", ["seq", "author"], unique=False)
    op.create_index(
        "posts_replies",
        "posts",
        ["reply_to", "id"],
        unique=False,
        sqlite_where=sa.text("reply_to IS NOT NULL"),
        postgresql_where=sa.text("reply_to IS NOT NULL"),
    )
    op.create_index(
        "posts_reposts",
        "posts",
        ["post", "author"],
        unique=False,
        sqlite_where=sa.text("id != post"),
        postgresql_where=sa.text("id != post"),
    )
    op.create_index(
        "posts_undone",
        "posts",
        ["ended"],
        unique=False,
        sqlite_where=sa.text("ended != 0"),
        postgresql_where=sa.text("ended != 0"),
    )
    op.create_table(
        "promotions",
        sa.Column("seq", INT64, autoincrement=False, nullable=False),
        sa.Column("at", INT64, nullable=False),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("percent", sa.Double(), nullable=False),
        sa.Column("undone_at", INT64, nullable=True),
        sa.Column("reason", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "quota",
        sa.Column("account", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("action", TEXT, autoincrement=False, nullable=False),
        sa.Column("at", INT64, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("account", "action", "at"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "shadow", sa.Column("model", TEXT, autoincrement=False, nullable=False), sa.PrimaryKeyConstraint("model")
    )
    op.create_table(
        "ties",
        sa.Column("account", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("other", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("flags", sa.Integer(), nullable=False),
        sa.Column("since", INT64, nullable=False),
        sa.Column("muted_until", INT64, nullable=True),
        sa.Column("affinity", sa.Integer(), server_default="0", nullable=False),
        sa.Column("dislikes", sa.Integer(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("account", "other"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "ties_followers",
        "ties",
        ["other", "since", "account"],
        unique=False,
        sqlite_where=sa.text("flags & 1 = 1"),
        postgresql_where=sa.text("flags & 1 = 1"),
    )
    op.create_index(
        "ties_requests",
        "ties",
        ["other", "since", "account"],
        unique=False,
        sqlite_where=sa.text("flags & 2 = 2"),
        postgresql_where=sa.text("flags & 2 = 2"),
    )
    op.execute("INSERT INTO head (id, position, horizon, clock) VALUES (1, 0, 0, 0)")
