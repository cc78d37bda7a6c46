"""The sandbox in which coworkers, `setup` and `verify` run. It limits files and processes, not the network."""
