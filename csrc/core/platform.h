// Wraps every system call that is not in POSIX, each with a fallback.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

namespace tickline::platform {

uint32_t thread_id();
std::string thread_name();

// Identifies this boot of this machine. Returns 0 if that is unknown.
uint64_t boot_id();

// Never returns 0, and a forked child does not repeat its parent's values.
uint64_t random_id();

// Whether the kernel keeps its own time by the counter that clock::cycles() reads.
bool kernel_trusts_cycle_counter();

void prefer_huge_pages(void* data, size_t bytes);

// Makes a mapping's pages present and writable in one call, to avoid a page fault on each.
bool fault_in(void* data, size_t bytes);

// Keeps a mapping from being inherited by forked children.
void keep_from_forks(void* data, size_t bytes);

// Atomically replaces a mapping with private zeroed pages. Other threads may be writing to it.
void replace_with_zeros(void* data, size_t bytes);

// Frees a range of a file, which then reads as zeros. Returns false if the file system cannot.
bool punch_hole(int file, uint64_t offset, size_t bytes);

// Creates an anonymous in-memory file. Returns its descriptor, or -1.
int memory_file(size_t bytes);

// Returns a path through which a related process can open one of this process's descriptors. The
// path is empty if that is not permitted, for example after a change of user.
std::string path_of_open_file(int file);

// Sleeps until another process calls wake_all() or the time is up, unless `word` is no longer
// `seen`.
void wait_for_change(const std::atomic<uint32_t>& word, uint32_t seen, int64_t nanoseconds);
void wake_all(const std::atomic<uint32_t>& word);

}  // namespace tickline::platform
