-- Finds the runs of a task.

ALTER TABLE runs ADD COLUMN task_id text COLLATE "C";

CREATE INDEX runs_task ON runs (task_id, created, place) WHERE task_id IS NOT NULL;
