"""The real Backlog.md, in a test's own world."""


def backlog_in(world, tools, root):
    """Begin a tracker in `root`, and return a function that runs `backlog` there."""
    env = {"PATH": f"{tools}/conda/bin:{world.env['PATH']}"}

    def backlog(*args):
        return world.call(tools / "node_modules/.bin/backlog", *args, cwd=root, env=env)

    backlog("init", "api", "--defaults", "--integration-mode", "none", "--task-prefix", "back")
    backlog("config", "set", "remoteOperations", "false")
    return backlog
