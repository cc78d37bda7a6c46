"""Reads: rows with stable revisions, and the eyes that watch them."""
