"""Runs that hold other runs."""
