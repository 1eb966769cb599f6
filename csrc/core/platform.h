// Every call beyond POSIX, each with a fallback.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tickline::platform {

uint32_t thread_id();
std::string thread_name();

// Differs between machines, and between boots of one; 0 if unknown.
uint64_t boot_id();

// Never 0, and not repeated by a forked child.
uint64_t random_id();

// Whether the kernel keeps its own time by the counter that clock::cycles() reads.
bool kernel_trusts_cycle_counter();

void prefer_huge_pages(void* data, size_t bytes);

// Takes a mapping's write faults now, in one call.
void fault_in(void* data, size_t bytes);

void keep_from_forks(void* data, size_t bytes);

// Swaps fresh private pages in, in one step, while other threads may be writing there.
void replace_with_zeros(void* data, size_t bytes);

// Frees a range of a file, which then reads as zeros. False if the file system cannot.
bool punch_hole(int file, uint64_t offset, size_t bytes);

// A file without a name, or -1.
int memory_file(size_t bytes);

// A path by which a related process can open one of this process's files. Empty if none
// can, as after a change of user.
std::string path_of_open_file(int file);

}  // namespace tickline::platform
