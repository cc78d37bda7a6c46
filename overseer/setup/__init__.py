"""What `init` and `projects` do."""
