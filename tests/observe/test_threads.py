import asyncio
import socket
import time

from observe.threads import in_thread, run_loop


def test_a_thread_wakes_the_loop_where_sending_is_forbidden(monkeypatch):
    def forbidden(*args):
        raise PermissionError

    async def main():
        timer = asyncio.create_task(asyncio.sleep(20))  # All else that could wake the loop.
        await in_thread(lambda: time.sleep(0.1))
        await asyncio.sleep(0.01)
        return timer.done()

    monkeypatch.setattr(socket.socket, "send", forbidden)
    assert run_loop(main()) is False
