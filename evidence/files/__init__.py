"""Snapshots of files: taking, comparing and restoring them. All of it blocks."""
