"""Routines: the scout, which finds work, and `learn`, which keeps the roles' notes. Each run of one is an errand."""
