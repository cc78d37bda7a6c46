"""Running `verify` on a tree, in a checkout that no agent has written, and remembering each result."""
