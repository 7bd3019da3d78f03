"""Kills agents, the admin server and the approver, and holds the store to what really happened."""
