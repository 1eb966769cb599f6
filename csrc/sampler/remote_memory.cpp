#include "sampler/remote_memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

namespace tickline::sampler {
namespace {

constexpr size_t kCopiesAtOnce = 256;
constexpr size_t kLongestCString = 200;

}  // namespace

bool RemoteMemory::read(Address from, void* to, size_t size) const {
  iovec local{to, size}, remote{reinterpret_cast<void*>(from), size};
  ssize_t copied = process_vm_readv(pid_, &local, 1, &remote, 1, 0);
  if (copied >= 0 && static_cast<size_t>(copied) != size) errno = EFAULT;
  return static_cast<size_t>(copied) == size;
}

void RemoteMemory::read_each(std::span<Copy> copies) const {
  iovec local[kCopiesAtOnce], remote[kCopiesAtOnce];
  while (!copies.empty()) {
    size_t count = std::min(copies.size(), kCopiesAtOnce), done = 0;
    for (size_t at = 0; at < count; ++at) {
      local[at] = {copies[at].bytes.data(), copies[at].bytes.size()};
      remote[at] = {reinterpret_cast<void*>(copies[at].address), copies[at].bytes.size()};
    }
    size_t left = std::max<ssize_t>(process_vm_readv(pid_, local, count, remote, count, 0), 0);
    for (; done < count && left >= local[done].iov_len; ++done) left -= local[done].iov_len;
    // The kernel stops at the first copy that fails.
    if (done < count) copies[done++].bytes.resize(left);
    copies = copies.subspan(done);
  }
}

Copy RemoteMemory::copy(Address from, size_t size) const {
  if (from == 0 || size > kLargestCopy) return {};
  Copy copy(from, size);
  return read(from, copy.bytes.data(), size) ? copy : Copy();
}

Address RemoteMemory::word(Address from) const {
  Address value;
  return read(from, &value, sizeof value) ? value : 0;
}

std::string RemoteMemory::c_string(Address from) const {
  // The string may end just before a page that is not mapped.
  size_t in_page = std::min(kLongestCString, kSmallestPage - from % kSmallestPage);
  std::string text = copy(from, in_page).bytes;
  if (text.size() == in_page && text.find('\0') == text.npos) {
    text += copy(from + in_page, kLongestCString - in_page).bytes;
  }
  return text.find('\0') == text.npos ? "" : text.c_str();
}

}  // namespace tickline::sampler
