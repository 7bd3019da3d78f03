-- name: lock
-- Every commit reads `store` first, so none gets past this until the copy has ended.
LOCK TABLE store, log, journal, arrivals IN ACCESS EXCLUSIVE MODE;

-- name: is_used
SELECT EXISTS (SELECT FROM journal) OR EXISTS (SELECT FROM arrivals)
    OR EXISTS (SELECT FROM checkpoints);

-- name: forget_salt
TRUNCATE store, log;

-- name: analyse
ANALYZE journal, runs, contracts, bundles, ledger, tags;
