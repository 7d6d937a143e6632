"""Timelines, visibility, ordering and cursors. No Ray and no I/O."""
