import asyncio
import socket
import threading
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


def test_work_that_is_stuck_holds_up_no_other_even_from_a_nested_loop():
    mended = threading.Event()

    async def main():
        stuck = [asyncio.create_task(in_thread(mended.wait)) for _ in range(5)]
        await asyncio.sleep(0)
        answer = await in_thread(lambda: run_loop(in_thread(lambda: 42)))
        waiting = sum(not task.done() for task in stuck)
        mended.set()
        return answer, waiting, await asyncio.gather(*stuck)

    assert run_loop(main()) == (42, 5, [True] * 5)
