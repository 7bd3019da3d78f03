"""A run: its state machine, its steps, and the stages that take a call through them."""
