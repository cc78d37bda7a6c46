"""The background process, which users know as the eyes. It watches, wakes agents, and runs the driver."""
