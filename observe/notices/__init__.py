"""Notices that leave the machine: their text and buttons, the channels that carry them, and what was delivered.

The eyes import this package only once the settings name such a channel, or quiet hours.
"""
