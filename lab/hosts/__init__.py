"""Reaching another machine: dialing it, the protocol, and calling a function there."""
