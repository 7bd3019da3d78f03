-- A process of format 1 that has the store open never looks at its format again, and knows nothing
-- of budgets, pauses or quorums. Every commit writes an event, so this stops all of its commits.

CREATE TRIGGER journal_format BEFORE INSERT ON journal
WHEN instr(NEW.doc, '"format":2,') = 0
BEGIN
    SELECT RAISE(FAIL, 'a newer version of pev has upgraded it. Restart this process on that version');
END;
