"""Plumbing that any program needs: files, processes, locks, SQLite and git itself."""
