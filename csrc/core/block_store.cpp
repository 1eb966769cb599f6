#include "core/block_store.h"

#include <fcntl.h>
#include <sys/file.h>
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

// Without this, a full disk would kill the program with SIGBUS at some later store.
bool reserve(int file, uint64_t offset, size_t bytes) {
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

BlockStore::BlockStore(const std::string& path, const CaptureHeader& initial) {
  CaptureHeader first = initial;
  first.first_block = static_cast<uint32_t>(end_ = page_bytes());
  if (path.empty()) {
    header_ = Pages::anonymous(sizeof first);
    if (!header_) throw std::bad_alloc();
    header() = first;
    return;
  }
  file_ = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file_ < 0) throw std::system_error(errno, std::generic_category());
  // Tells readers that the writer is alive. It has a descriptor to itself, since a mapping that a
  // forked child inherits would keep the lock alive too.
  lock_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
  flock(lock_, LOCK_EX);
  if (pwrite(file_, &first, sizeof first, 0) < 0 || !reserve(file_, 0, end_ + kSpareBytes) ||
      !(header_ = Pages::shared(file_, 0, end_))) {
    int cause = errno;
    close_files();
    unlink(path.c_str());
    throw std::system_error(cause, std::generic_category());
  }
}

BlockStore::~BlockStore() { close_files(); }

void BlockStore::close_files() {
  for (int* file : {&file_, &lock_}) {
    if (*file >= 0) close(std::exchange(*file, -1));
  }
}

size_t BlockStore::smallest_block() const { return file_ < 0 ? kSmallestInMemory : page_bytes(); }

std::shared_ptr<Block> BlockStore::allocate(BlockHeader header, Purpose purpose) {
  auto block = std::make_shared<Block>();
  block->header = header;
  if (file_ < 0 ? !(block->pages = Pages::anonymous(header.bytes)) : !place(*block, purpose)) {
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
  if (!reserve(file_, block.offset, bytes + spare)) return false;
  if (!(block.pages = Pages::shared(file_, block.offset, bytes))) return false;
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
  if (file_ >= 0) block.pages.reset();
}

void BlockStore::recycle(const Block& block) {
  if (file_ < 0) return;
  uint64_t field = block.offset + offsetof(BlockHeader, thread);
  if (pwrite(file_, &kVacantThread, sizeof kVacantThread, field) < 0) return;
  // The header stays, to lead a reader to the next block.
  if (size_t rest = block.header.bytes - page_bytes()) {
    platform::punch_hole(file_, block.offset + page_bytes(), rest);
  }
  vacant_.emplace(block.header.bytes, block.offset);
}

void BlockStore::trim() {
  if (file_ >= 0) std::ignore = ftruncate(file_, end_);
}

void BlockStore::detach() {
  if (file_ < 0) return;
  header_->discard();
  close_files();
}

}  // namespace tickline
