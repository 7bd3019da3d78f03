-- A list is bound as one JSON array. Braces take the name of a table; never a value.

-- name: leaves
-- As one value: the driver gives up the GIL for each row, and a busy caller keeps it for long.
SELECT json_group_array(json_array(seq, hex(hash))) FROM journal
WHERE seq IN (SELECT value FROM json_each(:numbers));

-- name: subtrees
SELECT json_group_array(json_array(size, hex(hashes))) FROM tree
WHERE size IN (SELECT value FROM json_each(:numbers));

-- name: sealed_size
SELECT coalesce(max(size), 0) FROM tree;

-- name: add_subtrees
INSERT INTO tree (size, hashes) VALUES (:size, :hashes) ON CONFLICT DO NOTHING;

-- name: last_checkpoint
SELECT CAST(size AS INTEGER), CAST(key AS TEXT), CAST(note AS TEXT) FROM checkpoints
ORDER BY size DESC LIMIT 1;

-- name: add_checkpoint
INSERT INTO checkpoints (size, key, note) VALUES (:size, :key, :note) ON CONFLICT DO NOTHING;

-- name: any_turn
SELECT 1 FROM turns LIMIT 1;

-- name: scan
SELECT * FROM {table} WHERE seq > :seq ORDER BY seq LIMIT :limit;

-- name: scan_tags
SELECT rowid AS seq, * FROM tags WHERE rowid > :seq ORDER BY rowid LIMIT :limit;

-- name: scan_tree
SELECT * FROM tree WHERE size > :size ORDER BY size LIMIT :limit;

-- name: scan_checkpoints
SELECT * FROM checkpoints WHERE (size, key) > (:size, :key) ORDER BY size, key LIMIT :limit;

-- name: scan_totals
SELECT * FROM totals WHERE key > :key ORDER BY key LIMIT :limit;

-- name: scan_charges
SELECT * FROM charges WHERE (key, at, run_id) > (:key, :at, :run_id)
ORDER BY key, at, run_id LIMIT :limit;

-- name: rows
SELECT * FROM {table} WHERE id IN (SELECT value FROM json_each(:ids));

-- name: events
SELECT * FROM journal WHERE subject IN (SELECT value FROM json_each(:subjects)) ORDER BY seq;

-- name: tags
SELECT rowid AS seq, * FROM tags
WHERE owner = :owner AND tag = :tag AND created = :created AND id = :id;

-- name: count
SELECT count(*) AS count FROM {table};

-- name: salts
SELECT salt FROM store UNION ALL SELECT salt FROM log;

-- name: objects
SELECT type, name, sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*';

-- name: damage
-- Unlike the quick check, this compares each index with its table.
SELECT integrity_check AS fault FROM pragma_integrity_check WHERE fault != 'ok' LIMIT 10;
