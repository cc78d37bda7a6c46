"""What holds a launch back: the pause, the slots and the budgets, on every machine of a lab."""
