"""A task's life cycle: `look` reads the facts into a `View`, and the pure `decide` says what comes next.

Rows, needs, `why`, `gate` and every `next` show that answer, and `overseer.applying` carries it out.
"""
