"""Launching and ending an agent: its profile, its guide and its receipts."""
