"""The autopilot: it takes the life cycle's steps for the tasks that were handed to it, with no model between them."""
