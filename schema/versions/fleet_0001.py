"""Users, the queue, leases, and the analyst's memory and library."""

from swarm.db import ddl

revision = "fleet_0001"
down_revision = None
branch_labels = ("fleet",)


def upgrade() -> None:
    _users()
    _queue()
    _leases()
    _analyst()


def _users() -> None:
    ddl.execute(
        """
        CREATE TABLE IF NOT EXISTS swarm_tenants (
            tenant      TEXT PRIMARY KEY,
            data_schema TEXT NOT NULL
        )
        """,
        """
        CREATE TABLE IF NOT EXISTS swarm_users (
            user_id         UUID PRIMARY KEY,
            tenant          TEXT NOT NULL REFERENCES swarm_tenants (tenant),
            name            TEXT NOT NULL,
            login           TEXT NOT NULL,
            sealed_password TEXT NOT NULL,
            UNIQUE (tenant, name)
        )
        """,
        """
        CREATE TABLE IF NOT EXISTS swarm_tokens (
            token_hash TEXT PRIMARY KEY,
            tenant     TEXT NOT NULL,
            user_id    UUID NOT NULL REFERENCES swarm_users (user_id) ON DELETE CASCADE,
            created_at TIMESTAMPTZ NOT NULL DEFAULT now()
        )
        """,
    )


def _queue() -> None:
    ddl.execute(
        """
        CREATE TABLE IF NOT EXISTS swarm_graphs (graph TEXT PRIMARY KEY)
        """,
        """
        CREATE TABLE IF NOT EXISTS swarm_runs (
            run_id      UUID PRIMARY KEY,
            tenant      TEXT NOT NULL,
            user_id     UUID NOT NULL,
            graph       TEXT NOT NULL,
            thread_id   TEXT NOT NULL,
            shard       INT4 NOT NULL,
            status      TEXT NOT NULL DEFAULT 'pending',
            attempt     INT4 NOT NULL DEFAULT 0,
            lease_id    UUID,
            error       TEXT,
            run_at      TIMESTAMPTZ NOT NULL DEFAULT now(),
            created_at  TIMESTAMPTZ NOT NULL DEFAULT now(),
            finished_at TIMESTAMPTZ
        )
        """,
        """
        CREATE TABLE IF NOT EXISTS swarm_run_requests (
            run_id UUID PRIMARY KEY,
            tenant TEXT NOT NULL,
            body   BYTEA NOT NULL
        )
        """,
        """
        CREATE UNIQUE INDEX IF NOT EXISTS ix_swarm_runs_one_active ON swarm_runs (tenant, thread_id)
        WHERE status IN ('pending', 'running')
        """,
        """
        CREATE INDEX IF NOT EXISTS ix_swarm_runs_due ON swarm_runs (graph, shard, run_at, run_id)
        WHERE status = 'pending'
        """,
        "CREATE INDEX IF NOT EXISTS ix_swarm_runs_held ON swarm_runs (lease_id) WHERE status = 'running'",
        "CREATE INDEX IF NOT EXISTS ix_swarm_runs_recent ON swarm_runs (tenant, shard, created_at)",
        *ddl.engine().churn_options("swarm_runs"),
    )


def _leases() -> None:
    ddl.execute(
        """
        CREATE TABLE IF NOT EXISTS swarm_leases (
            lease_id UUID PRIMARY KEY,
            host     TEXT NOT NULL,
            pid      INT8 NOT NULL,
            graphs   TEXT[] NOT NULL,
            seconds  FLOAT8 NOT NULL,
            revoked  BOOL NOT NULL DEFAULT false
        )
        """,
        # Apart from the leases, which every commit locks.
        """
        CREATE TABLE IF NOT EXISTS swarm_heartbeats (
            lease_id UUID PRIMARY KEY,
            beat     INT8 NOT NULL
        )
        """,
        *ddl.engine().churn_options("swarm_heartbeats"),
    )


def _analyst() -> None:
    ddl.execute(
        "CREATE EXTENSION IF NOT EXISTS vector",
        """
        CREATE TABLE IF NOT EXISTS swarm_memory (
            run_id     UUID PRIMARY KEY,
            tenant     TEXT NOT NULL,
            user_id    UUID NOT NULL,
            question   TEXT NOT NULL,
            report     TEXT NOT NULL,
            answer     BYTEA NOT NULL,
            embedding  VECTOR(384) NOT NULL,
            created_at TIMESTAMPTZ NOT NULL DEFAULT now()
        )
        """,
        """
        CREATE TABLE IF NOT EXISTS swarm_library (
            user_id    UUID NOT NULL,
            source     TEXT NOT NULL,
            place      INT4 NOT NULL,
            tenant     TEXT NOT NULL,
            only_table TEXT,  -- set on notes that speak of one table alone
            heading    TEXT NOT NULL,
            passage    TEXT NOT NULL,
            embedding  VECTOR(384) NOT NULL,
            PRIMARY KEY (user_id, source, place)
        )
        """,
        ddl.engine().nearest_per_user_index("swarm_memory"),
        ddl.engine().nearest_per_user_index("swarm_library"),
    )
