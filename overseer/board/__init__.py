"""The board: one screen on which the Captain sees the lab and answers it.

It reads what `status` reads, and changes things only by running Overseer's own commands, so it holds no rules.
"""
