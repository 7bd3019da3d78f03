-- A process of format 1 may have the store open. Every commit reads `store` first, so none is under
-- way while the tables change. Afterwards `apply_change` refuses all of that process's commits.
LOCK TABLE store IN ACCESS EXCLUSIVE MODE;
