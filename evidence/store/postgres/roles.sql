-- The rights of the two kinds of role. Braces take quoted names. The store's owner runs these.
-- Neither kind may write a record or an event but through `commit_batch`, which holds an agent
-- to the guard.

-- name: both
REVOKE ALL ON SCHEMA {schema} FROM {role};
REVOKE ALL ON ALL TABLES IN SCHEMA {schema} FROM {role};
GRANT USAGE ON SCHEMA {schema} TO {role};
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {schema} TO {role};
GRANT SELECT ON pev_format, store, log, journal, arrivals, runs, contracts, bundles, ledger, tags,
    tree, checkpoints, totals, charges TO {role};
GRANT SELECT, INSERT, UPDATE, DELETE ON leases, turns TO {role};
GRANT SELECT, UPDATE (attempts, due), DELETE ON outbox TO {role};

-- name: operator
GRANT SELECT ON tokens TO {role};
GRANT SELECT, INSERT, DELETE ON sessions TO {role};
GRANT INSERT ON tree, checkpoints, outbox TO {role};

-- name: is_owner
SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'journal'::regclass;

-- name: find_role
SELECT pg_has_role(pg_roles.oid, relowner, 'MEMBER') FROM pg_roles, pg_class
WHERE rolname::text = :role AND pg_class.oid = 'journal'::regclass;

-- name: ways_round
-- The roles that this one can act as, itself too, which the guard would not hold.
SELECT rolname::text FROM pg_roles
WHERE pg_has_role(:role::name, oid, 'MEMBER') AND (
    rolsuper OR rolcreaterole OR rolreplication
    OR rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files')
    OR oid = (SELECT datdba FROM pg_database WHERE datname = current_database())
    OR has_schema_privilege(oid, current_schema(), 'CREATE')
    OR EXISTS (
        SELECT FROM pg_class
        WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' AND (
            has_table_privilege(pg_roles.oid, pg_class.oid, 'TRIGGER')
            OR relname NOT IN ('leases', 'turns', 'outbox') AND (
                has_table_privilege(pg_roles.oid, pg_class.oid, 'DELETE, TRUNCATE')
                OR has_any_column_privilege(pg_roles.oid, pg_class.oid, 'INSERT, UPDATE')
            )
        )
    )
)
ORDER BY 1;
