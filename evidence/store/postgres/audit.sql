-- Braces take the name of a table or of its key; never a value.

-- name: leaves
SELECT seq, hash FROM journal WHERE seq = ANY (:numbers);

-- name: subtrees
SELECT size, hashes FROM tree WHERE size = ANY (:numbers);

-- name: sealed_size
SELECT coalesce(max(size), 0) FROM tree;

-- name: add_subtrees
INSERT INTO tree (size, hashes)
SELECT * FROM unnest(:sizes::bigint[], :hashes::bytea[]) ORDER BY 1 ON CONFLICT DO NOTHING;

-- name: last_checkpoint
SELECT size, key, note FROM checkpoints ORDER BY size DESC LIMIT 1;

-- name: add_checkpoint
WITH added AS (
    INSERT INTO checkpoints (size, key, note) VALUES (:size, :key, :note)
    ON CONFLICT DO NOTHING RETURNING size
)
INSERT INTO outbox (id, endpoint, attempts, due, body)
SELECT id, endpoint, 0, :due, body
FROM added, unnest(:ids::text[], :endpoints::text[], :bodies::text[]) AS given (id, endpoint, body);

-- name: any_turn
SELECT 1 FROM turns LIMIT 1;

-- name: begin_view
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;

-- name: unnumbered
-- A view sees the records of these events, so it must see the events too. They are numbered for
-- the view alone; nothing has been signed about them.
SELECT (SELECT coalesce(max(seq), 0) FROM journal) + row_number() OVER (ORDER BY place) AS seq,
    subject, kind, hash, doc
FROM arrivals ORDER BY place;

-- name: scan_first
SELECT * FROM {table} ORDER BY {key} LIMIT :limit;

-- name: scan_on
SELECT * FROM {table} WHERE ({key}) > ({after}) ORDER BY {key} LIMIT :limit;

-- name: rows
SELECT * FROM {table} WHERE id = ANY (:ids);

-- name: events
SELECT * FROM journal WHERE subject = ANY (:subjects) ORDER BY seq;

-- name: tags
SELECT tags.*
FROM unnest(:owner::text[], :tag::text[], :created::bigint[], :id::text[])
    AS wanted (owner, tag, created, id)
JOIN tags ON (tags.owner, tags.tag, tags.created, tags.id)
    = (wanted.owner, wanted.tag, wanted.created, wanted.id);

-- name: count
SELECT count(*) AS count FROM {table};

-- name: salts
SELECT salt FROM store UNION ALL SELECT salt FROM log;

-- name: objects
WITH ours AS (SELECT * FROM pg_class WHERE relnamespace = current_schema()::regnamespace)
SELECT 'table' AS kind, relname::text AS name, (
    SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute
    WHERE attrelid = ours.oid AND attnum > 0 AND NOT attisdropped
) AS form
FROM ours WHERE relkind = 'r'
UNION ALL
SELECT 'index', relname, CASE WHEN indisunique THEN 'UNIQUE ' ELSE '' END
FROM ours JOIN pg_index ON indexrelid = ours.oid WHERE indisvalid
UNION ALL
SELECT 'function', proname, prosrc FROM pg_proc WHERE pronamespace = current_schema()::regnamespace
UNION ALL
SELECT 'trigger', tgname, '' FROM ours JOIN pg_trigger ON tgrelid = ours.oid WHERE NOT tgisinternal
UNION ALL
SELECT 'rule', rulename, '' FROM ours JOIN pg_rewrite ON ev_class = ours.oid WHERE relkind = 'r'
UNION ALL
SELECT 'row security on', relname, '' FROM ours WHERE relrowsecurity;
