"""Errands go through the one life cycle. This package holds what differs: their start, their folder and their end."""
