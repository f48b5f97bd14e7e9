"""From speech to decisions: scoring against the enrolled people, calibration, and edits of who is enrolled."""
