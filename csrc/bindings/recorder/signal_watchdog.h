// Frees a thread that Python 3.11 holds at a call because the thread has a profile hook.
//
// A hooked thread of that release checks for signals before each call, and starts the check again
// for as long as one is pending. Only the main thread can handle it, and that one may be in native
// code which waits for the hooked thread. None of our code runs in the loop, but it ends when the
// GIL changes hands. So a native thread takes the GIL for a moment while a signal is pending.
#pragma once

namespace tickline::bindings {

// Does nothing if the watchdog is running, or if the program has one thread, which cannot stall.
// Both functions need the GIL.
void start_signal_watchdog();

// Waits until the watchdog has ended, so that it never meets an interpreter that exits.
void stop_signal_watchdog();

}  // namespace tickline::bindings
