"""Tests of one model against another in which it is nested."""
