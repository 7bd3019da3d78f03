-- A process of format 1 that has the store open never looks at its format again, and knows nothing
-- of budgets, pauses or quorums. Every commit writes an event, so this stops all of its commits.

-- Every commit reads `store` first, so none is under way while the tables change.
LOCK TABLE store IN ACCESS EXCLUSIVE MODE;

-- The older process shows the constraint's name as the cause.
ALTER TABLE arrivals ADD CONSTRAINT "a newer pev upgraded the store: restart on that version"
CHECK (strpos(doc, '"format":2,') > 0) NOT VALID;
