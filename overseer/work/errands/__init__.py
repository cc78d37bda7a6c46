"""What an errand adds to a task: its kind, its checkouts and its results."""
