"""What git says about a project's worktrees, remotes and merges."""

PLAN_BRANCH = "overseer/plan-"
