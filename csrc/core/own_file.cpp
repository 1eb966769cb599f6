#include "core/own_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace tickline {
namespace {

// Moves a descriptor to a high number, because programs assume that certain low numbers are free
// and dup2() onto them without checking.
int move_to_high_number(int descriptor) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  auto lowest = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1024) * 3 / 4);
  if (descriptor < 0 || descriptor >= lowest) return descriptor;
  int high = fcntl(descriptor, F_DUPFD_CLOEXEC, lowest);
  if (high < 0) return descriptor;
  close(descriptor);
  return high;
}

}  // namespace

std::shared_ptr<OwnFile> OwnFile::open(const std::string& path, int flags) {
  int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  return std::make_shared<OwnFile>(descriptor, path, flags & ~(O_CREAT | O_EXCL));
}

OwnFile::OwnFile(int descriptor, std::string path, int flags)
    : path_(std::move(path)), flags_(flags), descriptor_(move_to_high_number(descriptor)) {
  if (struct stat status; fstat(descriptor_, &status) == 0) {
    device_ = status.st_dev;
    inode_ = status.st_ino;
  }
}

OwnFile::~OwnFile() {
  if (is_ours(descriptor_)) close(descriptor_);
}

int OwnFile::descriptor() const {
  int known = descriptor_;
  if (is_ours(known)) return known;
  int again = move_to_high_number(::open(path_.c_str(), flags_ | O_CLOEXEC));
  if (!is_ours(again)) {
    if (again >= 0) close(again);
    errno = EBADF;
    return -1;
  }
  if (descriptor_.compare_exchange_strong(known, again)) return again;
  close(again);  // another thread reopened the file first
  return known;
}

// Two OwnFile objects may refer to the same file, so the access mode must match too.
bool OwnFile::is_ours(int descriptor) const {
  struct stat status;
  return descriptor >= 0 && fstat(descriptor, &status) == 0 && status.st_dev == device_ &&
         status.st_ino == inode_ &&
         (path_.empty() || (fcntl(descriptor, F_GETFL) & O_ACCMODE) == (flags_ & O_ACCMODE));
}

}  // namespace tickline
