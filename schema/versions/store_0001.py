"""The store's items."""

from swarm.db import ddl

revision = "store_0001"
down_revision = None
branch_labels = ("store",)


def upgrade() -> None:
    ddl.execute(
        """
        CREATE TABLE IF NOT EXISTS swarm_store (
            tenant      TEXT NOT NULL,
            ns          BYTEA NOT NULL,  -- a zero byte ends each label, so a prefix is a range under any collation
            key         TEXT NOT NULL,
            value       JSONB NOT NULL,
            version     INT8 NOT NULL,   -- random; names the vectors that belong to this value
            ttl_seconds FLOAT8,
            expires_at  TIMESTAMPTZ,
            created_at  TIMESTAMPTZ NOT NULL DEFAULT now(),
            updated_at  TIMESTAMPTZ NOT NULL DEFAULT now(),
            PRIMARY KEY (tenant, ns, key)
        )
        """,
        """
        CREATE INDEX IF NOT EXISTS ix_swarm_store_expiry ON swarm_store (tenant, expires_at)
        WHERE expires_at IS NOT NULL
        """,
        """
        CREATE TABLE IF NOT EXISTS swarm_store_writers (
            writer     UUID PRIMARY KEY,
            turn       INT8 NOT NULL,  -- the last statement applied, so that none is applied twice
            written_at TIMESTAMPTZ NOT NULL DEFAULT now()
        )
        """,
        *ddl.engine().churn_options("swarm_store_writers"),
    )
