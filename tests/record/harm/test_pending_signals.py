"""A signal that the main thread cannot handle yet must not hold up the other threads."""

import pytest

from support.recording import python, write_script

# The main thread waits for the worker in native code that does not return for a signal.
PROGRAM = """
    import contextlib, ctypes, faulthandler, os, signal, sys, threading, time
    import tickline

    libc, caught = ctypes.CDLL(None), []
    signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))

    def call():
        pass

    def work(mutex, locked):
        libc.pthread_mutex_lock(mutex)
        locked.set()
        while int.from_bytes(mutex.raw[:4], sys.byteorder) != 2:  # glibc's mark of a waiter
            time.sleep(0.001)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        until = time.monotonic() + 0.05
        while time.monotonic() < until:
            call()
        libc.pthread_mutex_unlock(mutex)

    def wait_for_worker():
        mutex, locked = ctypes.create_string_buffer(64), threading.Event()
        worker = threading.Thread(target=work, args=[mutex, locked])
        worker.start()
        locked.wait()
        libc.pthread_mutex_lock(mutex)
        worker.join()
        assert caught.pop()

    def wait_until_alone():
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.001)

    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(30)
    is_under_run = "run" in sys.argv
    with contextlib.nullcontext() if is_under_run else tickline.profile(calls="own"):
        wait_for_worker()
        if not (child := os.fork()):
            signal.alarm(30)
            wait_for_worker()
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
    if not is_under_run:
        wait_until_alone()
"""


@pytest.mark.parametrize("under_run", [False, True])
def test_a_thread_goes_on_while_a_signal_waits_for_the_main_thread(tmp_path, under_run):
    script = write_script(tmp_path, PROGRAM)
    if under_run:
        python("-m", "tickline", "run", "--max-overhead", "off", script, "run", cwd=tmp_path)
    else:
        python(script, cwd=tmp_path)
