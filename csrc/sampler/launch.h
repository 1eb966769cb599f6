// Starts the sampler from the profiled process, in such a way that the program cannot tell.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace tickline::sampler {

// The new process is not a child of this one, so it sends no SIGCHLD and wait() does not see it. It
// becomes a child of this process's parent if `parent_reaps`, and an orphan otherwise. No fork
// handler runs, and no memory is copied. Returns its pid, or -1 with errno set.
pid_t launch(const std::vector<std::string>& command, const std::vector<std::string>& environment,
             bool parent_reaps);

}  // namespace tickline::sampler
