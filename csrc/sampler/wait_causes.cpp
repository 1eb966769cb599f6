#include "sampler/wait_causes.h"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

namespace tickline::sampler {
namespace {

using enum ThreadState;

constexpr size_t kMostDescriptors = 16, kMostChildren = 16;
constexpr int64_t kRememberedNs = 1'000'000'000;

// Only x86-64 has the older system calls.
#ifdef SYS_poll
constexpr int64_t kPoll = SYS_poll, kSelect = SYS_select, kEpollWait = SYS_epoll_wait;
#define OLDER_FILE_CALLS \
  SYS_open, SYS_stat, SYS_lstat, SYS_unlink, SYS_rename, SYS_mkdir, SYS_rmdir,
#define OLDER_CHILD_CALLS SYS_vfork, SYS_fork,
#define OLDER_SLEEP_CALLS SYS_pause,
#else
constexpr int64_t kPoll = -2, kSelect = -2, kEpollWait = -2;
#define OLDER_FILE_CALLS
#define OLDER_CHILD_CALLS
#define OLDER_SLEEP_CALLS
#endif
constexpr int64_t kEpollPwait2 = 441;  // on every architecture; older headers lack it

constexpr int64_t kLockCalls[] = {SYS_futex, SYS_flock, SYS_fcntl, SYS_semop, SYS_semtimedop};
constexpr int64_t kChildCalls[] = {OLDER_CHILD_CALLS SYS_wait4, SYS_waitid, SYS_clone};
constexpr int64_t kSleepCalls[] = {OLDER_SLEEP_CALLS SYS_nanosleep, SYS_clock_nanosleep,
                                   SYS_rt_sigtimedwait, SYS_rt_sigsuspend};
constexpr int64_t kSocketCalls[] = {SYS_accept,   SYS_accept4, SYS_connect,
                                    SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
                                    SYS_sendto,   SYS_sendmsg, SYS_sendmmsg};
constexpr int64_t kFileCalls[] = {OLDER_FILE_CALLS SYS_openat,
                                  SYS_newfstatat,
                                  SYS_fstat,
                                  SYS_statx,
                                  SYS_fsync,
                                  SYS_fdatasync,
                                  SYS_sync,
                                  SYS_syncfs,
                                  SYS_sync_file_range,
                                  SYS_msync,
                                  SYS_unlinkat,
                                  SYS_renameat2,
                                  SYS_mkdirat,
                                  SYS_getdents64,
                                  SYS_ftruncate,
                                  SYS_fallocate,
                                  SYS_close,
                                  SYS_copy_file_range};
// The first argument of these is a descriptor, which decides.
constexpr int64_t kTransferCalls[] = {SYS_read,    SYS_write,    SYS_readv,    SYS_writev,
                                      SYS_pread64, SYS_pwrite64, SYS_preadv,   SYS_pwritev,
                                      SYS_preadv2, SYS_pwritev2, SYS_sendfile, SYS_splice};

bool is_among(std::span<const int64_t> numbers, const SystemCall& call) {
  return std::ranges::find(numbers, call.number) != numbers.end();
}

// Whether a library of this role is among those that the user's innermost line has called.
bool is_inside(Code::Role role, const Stack& stack) {
  for (auto at = stack.frames.rbegin(); at != stack.frames.rend() && !at->code->is_users; ++at) {
    if (at->code->role == role) return true;
  }
  return false;
}

}  // namespace

WaitCauses::WaitCauses(const RemoteMemory& memory, const tickline_layout& layout)
    : memory_(memory), layout_(layout), folder_("/proc/" + std::to_string(memory.pid())) {}

ThreadState WaitCauses::of(const SystemCall& call, const Stack& stack, uint32_t tid,
                           int64_t now_ns) {
  if (now_ns - forgotten_at_ns_ > kRememberedNs) {
    childrens_pipes_.clear();
    crowded_epolls_.clear();
    forgotten_at_ns_ = now_ns;
  }
  uint64_t first = call.arguments[0];
  if (call.number == SYS_futex && first >= layout_.gil_begin && first < layout_.gil_end)
    return kGil;
  if (is_among(kLockCalls, call)) return kLock;
  // subprocess waits by reading pipes or, if it has a timeout, by sleeping in a loop.
  if (is_among(kChildCalls, call) || is_inside(Code::Role::kSubprocess, stack)) return kChild;
  if (is_among(kSleepCalls, call)) return kSleep;
  if (is_among(kSocketCalls, call)) return kSocket;
  if (is_among(kFileCalls, call)) return kFile;
  if (is_among(kTransferCalls, call)) return of_descriptor(first, tid);

  // The kernel lists every descriptor of an epoll at each read, and a server may have thousands.
  bool is_epoll =
      call.number == kEpollWait || call.number == SYS_epoll_pwait || call.number == kEpollPwait2;
  if (is_epoll && std::ranges::count(crowded_epolls_, first)) return kSocket;
  std::optional<Wait> wait = wait_for_several(call);
  if (!wait) return kOther;
  ThreadState state = of_several(*wait, is_inside(Code::Role::kEventLoop, stack), tid);
  if (is_epoll && state == kSocket && wait->descriptors.size() == kMostDescriptors) {
    crowded_epolls_.push_back(first);
  }
  return state;
}

std::optional<WaitCauses::Wait> WaitCauses::wait_for_several(const SystemCall& call) const {
  auto [number, given] = call;
  auto is_finite = [](uint64_t milliseconds) { return static_cast<int32_t>(milliseconds) >= 0; };
  if (number == kPoll) return Wait{in_poll(given[0], given[1]), is_finite(given[2])};
  if (number == SYS_ppoll) return Wait{in_poll(given[0], given[1]), given[2] != 0};
  if (number == kSelect || number == SYS_pselect6) return Wait{in_select(call), given[4] != 0};
  if (number == kEpollWait || number == SYS_epoll_pwait)
    return Wait{in_epoll(given[0]), is_finite(given[3])};
  if (number == kEpollPwait2) return Wait{in_epoll(given[0]), given[3] != 0};
  return std::nullopt;
}

std::vector<int> WaitCauses::in_poll(Address entries, uint64_t count) const {
  Copy copy = memory_.copy(entries, std::min<uint64_t>(count, kMostDescriptors) * sizeof(pollfd));
  std::vector<int> found;
  for (size_t at = 0; at < copy.bytes.size(); at += sizeof(pollfd))
    found.push_back(copy.at<int>(at));
  return found;
}

std::vector<int> WaitCauses::in_select(const SystemCall& call) const {
  size_t count = std::min<uint32_t>(static_cast<uint32_t>(call.arguments[0]), FD_SETSIZE);
  std::vector<int> found;
  for (Address set : {call.arguments[1], call.arguments[2]}) {
    Copy bits = memory_.copy(set, (count + 7) / 8);
    for (size_t at = 0; at < count && found.size() < kMostDescriptors; ++at) {
      if (bits.at<uint8_t>(at / 8) >> at % 8 & 1) found.push_back(static_cast<int>(at));
    }
  }
  return found;
}

std::vector<int> WaitCauses::in_epoll(uint64_t descriptor) const {
  constexpr std::string_view kKey = "\ntfd:";
  std::string listing =
      read_proc_file(folder_ + "/fdinfo/" + std::to_string(static_cast<int>(descriptor)));
  std::vector<int> found;
  for (size_t at = 0;
       found.size() < kMostDescriptors && (at = listing.find(kKey, at)) != listing.npos;) {
    found.push_back(std::atoi(&listing[at += kKey.size()]));
  }
  return found;
}

ThreadState WaitCauses::of_several(const Wait& wait, bool is_event_loop, uint32_t tid) {
  // An event loop always watches a local socket and perhaps some pipes, through which it is woken.
  bool has_own_socket = is_event_loop;
  ThreadState found = wait.has_timeout ? kSleep : kOther;
  for (int descriptor : wait.descriptors) {
    ThreadState state = of_descriptor(descriptor, tid);
    if (state == kSocket && has_own_socket && is_local_socket(descriptor)) {
      has_own_socket = false;
    } else if (state == kSocket) {
      return kSocket;
    } else if (state == kChild || (found != kChild && !is_event_loop)) {
      found = state;
    }
  }
  return found;
}

ThreadState WaitCauses::of_descriptor(uint64_t descriptor, uint32_t tid) {
  auto number = static_cast<int>(descriptor);
  std::string target = read_link(folder_ + "/fd/" + std::to_string(number));
  if (target.starts_with("socket:")) return kSocket;
  if (target.starts_with('/')) return kFile;
  if (target.find("pidfd") != target.npos) return kChild;
  if (!target.starts_with("pipe:")) return kOther;
  if (number <= STDERR_FILENO)
    return kFile;  // children inherit these, and are not at the other end
  auto [known, is_new] = childrens_pipes_.try_emplace(target);
  if (is_new) known->second = is_held_by_child(target, tid);
  return known->second ? kChild : kFile;
}

bool WaitCauses::is_local_socket(int descriptor) const {
  char protocol[32] = {};
  std::string path = folder_ + "/fd/" + std::to_string(descriptor);
  getxattr(path.c_str(), "system.sockprotoname", protocol, sizeof protocol - 1);
  return std::string_view(protocol).starts_with("UNIX");
}

// The kernel lists children by the thread that started them. That is usually this one or the main
// one.
bool WaitCauses::is_held_by_child(const std::string& pipe, uint32_t tid) const {
  auto children_of = [&](int64_t thread) {
    return read_proc_file(folder_ + "/task/" + std::to_string(thread) + "/children");
  };
  std::istringstream children(children_of(tid) +
                              (int64_t{tid} == memory_.pid() ? "" : children_of(memory_.pid())));
  std::string child;
  for (size_t left = kMostChildren; left > 0 && children >> child; --left) {
    std::error_code error;
    for (std::filesystem::directory_iterator link("/proc/" + child + "/fd", error), end;
         link != end; link.increment(error)) {
      if (read_link(link->path()) == pipe) return true;
    }
  }
  return false;
}

}  // namespace tickline::sampler
