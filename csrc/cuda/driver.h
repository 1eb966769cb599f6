// Queries the CUDA driver. None of these functions initialises it, because a process that has done
// so cannot use CUDA in a forked child.
#pragma once

namespace tickline::cuda::driver {

// Returns a number such as 12080, or 0 if there is no driver. This is the only function here that
// loads the driver's library.
int version();

bool is_loaded();
bool is_initialised();

// Whether the program may already have given work to a device.
bool has_context();

// Waits for every device that the program uses, and for this thread's context.
void synchronise();

}  // namespace tickline::cuda::driver
