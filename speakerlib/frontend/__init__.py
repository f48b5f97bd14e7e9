"""From audio to features that are ready for modelling."""
