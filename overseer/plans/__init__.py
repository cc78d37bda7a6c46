"""The `plan` commands, and the steps that the autopilot takes for a plan. `lab.plans` says how a plan is kept."""
