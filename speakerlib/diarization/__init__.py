"""Who spoke when: timelines, searching recordings, grouping them, and live audio."""
