"""What exists: settings, roots, git, terminals, harnesses, runs, tasks, cases and forges."""
