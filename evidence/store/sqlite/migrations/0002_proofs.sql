-- The Merkle tree over the journal. A row holds the hashes of the larger subtrees that end with
-- event number `size`.
CREATE TABLE tree (size INTEGER PRIMARY KEY, hashes BLOB NOT NULL);

CREATE TABLE checkpoints (
    size INTEGER NOT NULL,
    key TEXT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (size, key)
) WITHOUT ROWID;

-- With another salt no call would find its earlier run. The log's name pins the salt from the
-- first checkpoint on, and this copy shows a change before that.
CREATE TABLE log (salt BLOB NOT NULL);
INSERT INTO log SELECT salt FROM store;
