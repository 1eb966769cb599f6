#include "core/block_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/platform.h"

namespace tickline {
namespace {

// A thousand quiet threads should cost little (benchmarks/programs.py).
constexpr size_t kSmallestInMemory = 1 << 10;

// Kept allocated past the last block, for ends to go to when the disk is full.
constexpr size_t kSpareBytes = 64 << 10;

// Going past the program's limit on the size of files would send it SIGXFSZ.
bool is_within_limit(uint64_t size) {
  rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

// Without this, a full disk would kill the program with SIGBUS at some later store.
bool reserve(int file, uint64_t offset, size_t bytes) {
  if (!is_within_limit(offset + bytes)) return false;
  do {
    errno = posix_fallocate(file, offset, bytes);
  } while (errno == EINTR);
  return errno == 0;
}

void write_header(Block& block) {
  auto* stored = reinterpret_cast<BlockHeader*>(block.pages->data());
  stored->bytes = block.header.bytes;
  stored->tid = block.header.tid;
  stored->sequence = block.header.sequence;
  __atomic_store_n(&stored->thread, block.header.thread, __ATOMIC_RELEASE);
  __atomic_store_n(&stored->magic, BlockHeader::kMagic, __ATOMIC_RELEASE);
}

}  // namespace

WritersLock::WritersLock(const std::string& path) : process_(getpid()) {
  // Opened afresh, since the lock lasts as long as any mapping made through the same opening.
  int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  flock(file, LOCK_EX);
  mapping_ = mmap(nullptr, page_bytes(), PROT_NONE, MAP_SHARED, file, 0);
  if (mapping_ != MAP_FAILED) platform::keep_from_forks(mapping_, page_bytes());
  if (file >= 0) close(file);
}

WritersLock::~WritersLock() {
  if (mapping_ != MAP_FAILED && process_ == getpid()) munmap(mapping_, page_bytes());
}

BlockStore::BlockStore(const std::string& path, const CaptureHeader& initial) {
  CaptureHeader first = initial;
  first.first_block = static_cast<uint32_t>(end_ = page_bytes());
  if (path.empty()) {
    header_ = Pages::anonymous(sizeof first);
    if (!header_) throw std::bad_alloc();
    header() = first;
    return;
  }
  file_ = OwnFile::open(path, O_RDWR | O_CREAT | O_EXCL);
  if (!file_) throw std::system_error(errno, std::generic_category());
  lock_ = std::make_unique<WritersLock>(path);
  int file = file_->descriptor();
  if (file < 0 || !is_within_limit(end_ + kSpareBytes) ||
      pwrite(file, &first, sizeof first, 0) < 0 || !reserve(file, 0, end_ + kSpareBytes) ||
      !(header_ = Pages::shared(file, 0, end_))) {
    int cause = errno;
    unlink(path.c_str());
    throw std::system_error(cause, std::generic_category());
  }
}

size_t BlockStore::smallest_block() const { return !file_ ? kSmallestInMemory : page_bytes(); }

std::shared_ptr<Block> BlockStore::allocate(BlockHeader header, Purpose purpose) {
  auto block = std::make_shared<Block>();
  block->header = header;
  if (!file_ ? !(block->pages = Pages::anonymous(header.bytes)) : !place(*block, purpose)) {
    return nullptr;
  }
  write_header(*block);
  return block;
}

bool BlockStore::place(Block& block, Purpose purpose) {
  size_t bytes = block.header.bytes;
  auto vacancy = purpose == Purpose::kOrdinary ? vacant_.find(bytes) : vacant_.end();
  bool reused = vacancy != vacant_.end();
  block.offset = reused ? vacancy->second : end_;
  size_t spare = reused || purpose == Purpose::kClosing ? 0 : kSpareBytes;
  int file = file_->descriptor();
  if (file < 0 || !reserve(file, block.offset, bytes + spare)) return false;
  if (!(block.pages = Pages::shared(file, block.offset, bytes))) return false;
  if (bytes >= kHugePageBytes) platform::prefer_huge_pages(block.pages->data(), bytes);
  platform::fault_in(block.pages->data(), bytes);
  if (reused) {
    std::memset(block.data(), 0, block.size());
    vacant_.erase(vacancy);
  } else {
    header().end_of_blocks = end_ += bytes;
  }
  return true;
}

void BlockStore::seal(Block& block) {
  if (file_) block.pages.reset();
}

void BlockStore::recycle(const Block& block) {
  if (!file_) return;
  int file = file_->descriptor();
  uint64_t field = block.offset + offsetof(BlockHeader, thread);
  if (pwrite(file, &kVacantThread, sizeof kVacantThread, field) < 0) return;
  // The header stays, to lead a reader to the next block.
  if (size_t rest = block.header.bytes - page_bytes()) {
    platform::punch_hole(file, block.offset + page_bytes(), rest);
  }
  vacant_.emplace(block.header.bytes, block.offset);
}

void BlockStore::trim() {
  if (file_) std::ignore = ftruncate(file_->descriptor(), end_);
}

void BlockStore::detach() {
  if (!file_) return;
  header_->discard();
  lock_.reset();
  file_.reset();
}

}  // namespace tickline
