"""Classifies shell command lines, and matches rules against them. Nothing is ever run."""

from pev.shell._classifying import classify
from pev.shell._matching import matches
from pev.shell._records import Classification, NamedFile, Segment

__all__ = ["Classification", "NamedFile", "Segment", "classify", "matches"]
