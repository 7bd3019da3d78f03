"""The records that pev stores and serves. All are frozen, and camelCase in JSON."""
