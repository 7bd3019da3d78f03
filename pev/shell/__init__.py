"""Classifies shell command lines, and matches rules against them. Nothing is ever run."""

from pev.shell._classifying import classify
from pev.shell._matching import matches
from pev.shell._records import Classification, Segment

__all__ = ["Classification", "Segment", "classify", "matches"]
