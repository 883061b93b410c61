"""The store's vectors, apart so that a store without an index needs no pgvector."""

from swarm.db import ddl

revision = "vectors_0001"
# It runs after `store`, by the order of BRANCHES: `depends_on` would take that head out of the version table.
down_revision = None
branch_labels = ("vectors",)


def upgrade() -> None:
    ddl.execute(
        "CREATE EXTENSION IF NOT EXISTS vector",
        """
        CREATE TABLE IF NOT EXISTS swarm_store_vectors (
            tenant    TEXT NOT NULL,
            ns        BYTEA NOT NULL,
            key       TEXT NOT NULL,
            place     INT4 NOT NULL,
            version   INT8 NOT NULL,
            embedding VECTOR NOT NULL,  -- of any length: each store chooses its model
            PRIMARY KEY (tenant, ns, key, place),
            FOREIGN KEY (tenant, ns, key) REFERENCES swarm_store (tenant, ns, key) ON DELETE CASCADE
        )
        """,
    )
