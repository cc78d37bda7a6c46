"""The courier of an agent that speaks the Agent Client Protocol (ACP).

Such an agent has no screen. The courier is the pane's program: it runs the agent as its child, shows the conversation,
takes a person's typing, answers permission requests and writes the run's signals. Only its process loads the SDK.
"""
