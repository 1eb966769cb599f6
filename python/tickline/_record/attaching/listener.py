"""`tickline.listen`: a thread that sleeps until `tickline attach` connects."""

from __future__ import annotations

import os
from _thread import get_ident
from functools import partial
from time import sleep

from tickline import _recorder
from tickline._record.attaching.channel import Channel, address_of
from tickline._record.guard import Guard, describe
from tickline._record.import_hooks import imported
from tickline._record.processes import process_tree

_REQUEST_SECONDS = 10

_listening: dict[int, object] = {}  # by pid, for those that listen for as long as they live
_channels: set[Channel] = set()


def listen() -> None:
    """Let `tickline attach` record this process, and those that it forks, at any later time.

    Only the same user or root can attach. Until then, nothing runs.
    """
    if _listening.setdefault(os.getpid(), turn := object()) is not turn:
        return
    # Our own thread must not be the first to import a module. Before Python 3.13, `threading` takes
    # its importer for the main thread, and a fork in mid-import leaves the child half a module.
    with Guard("tickline.listen() could not load what `attach` needs"):
        from tickline._record.attaching.attachment import import_sources

        import_sources()
    try:
        _recorder.start_quiet_thread(partial(_accept_forever, _open()))
    except OSError as error:
        from tickline._record.facts import warn

        del _listening[os.getpid()]
        warn(f"tickline.listen() has no effect, because its socket cannot be opened: {error}")


def listen_once(seconds: float) -> None:
    """For a process that `attach` has reached through `sys.remote_exec`."""
    _recorder.start_quiet_thread(partial(_accept_once, _open(), seconds))


def _open() -> Channel:
    listener = Channel.new()
    try:
        listener.call("bind", address_of("self"))
        listener.call("listen")
    except OSError:
        listener.close()
        raise
    _channels.add(listener)
    return listener


def _close(channel: Channel) -> None:
    _channels.discard(channel)
    channel.close()


def _accept_forever(listener: Channel) -> None:
    while True:
        try:
            _admit(listener.call("_accept")[0])
        except OSError:
            # The program has run out of descriptors. Without a pause, this thread would spin.
            sleep(1)
        if not listener.is_open:  # the program has closed every descriptor, as a daemon does
            _close(listener)
            listener = _open()


def _accept_once(listener: Channel, seconds: float) -> None:
    try:
        _admit(listener.call("_accept", timeout=seconds)[0])
    finally:
        _close(listener)


def _admit(descriptor: int) -> None:
    _channels.add(channel := Channel(descriptor))
    try:
        if channel.peer()[1] in (0, os.geteuid()):
            _recorder.start_quiet_thread(partial(_serve, channel))
            return
        channel.send(error="belongs to another user; attach as that user or as root")
    except OSError:
        pass
    _close(channel)


def _serve(channel: Channel) -> None:
    try:
        request = channel.receive(_REQUEST_SECONDS) or {}
        if "follow" in request:
            process_tree.join(request["follow"])
            process_tree.catch_up()
        elif "record" in request:
            from tickline._record.attaching.attachment import Attachment

            Attachment(channel).run(**request["record"])
    except Exception as error:
        channel.send(error=f"could not be recorded: {describe(error)}")
    finally:
        _leave_threading()
        _close(channel)


def _leave_threading() -> None:
    """Remove the entry that `threading` makes up for our thread if that logs or joins a thread.

    It would break a program that joins every thread.
    """
    if threading := imported("threading"):
        threading._active.pop(get_ident(), None)


def _after_fork() -> None:
    """A child that kept these open would hide its parent's death from `attach`."""
    was_listening = bool(_listening)
    _listening.clear()
    for channel in list(_channels):
        _close(channel)
    if was_listening:
        listen()


os.register_at_fork(after_in_child=_after_fork)
