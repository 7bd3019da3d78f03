-- Finds the runs of a task.

ALTER TABLE runs ADD COLUMN task_id TEXT;

CREATE INDEX runs_task ON runs (task_id, created) WHERE task_id IS NOT NULL;
