"""Classifies shell command lines."""
