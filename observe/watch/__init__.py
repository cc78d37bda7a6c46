"""Noticing that files have changed, by file events and by sweeps."""
