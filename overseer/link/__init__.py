"""The process that keeps a lab's links to its hosts.

It uses asyncio without anyio, since it needs writes that never wait, and commands wait for it to load.
"""
