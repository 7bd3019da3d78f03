"""A run: its state machine, the steps that change it, and the callers that drive it."""
