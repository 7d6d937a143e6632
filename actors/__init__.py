"""Thin Ray actors around the feed engine."""
