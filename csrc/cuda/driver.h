// Questions for the CUDA driver. None initialises it: a process that has cannot use CUDA in a fork.
#pragma once

namespace tickline::cuda::driver {

// Such as 12080; 0 without a driver. Only this one loads the driver's library.
int version();

bool is_loaded();
bool is_initialised();

// Whether the program may already have given work to a device.
bool has_context();

// Waits for every device that the program uses, and for this thread's context.
void synchronise();

}  // namespace tickline::cuda::driver
