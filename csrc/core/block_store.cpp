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

// Small, so that a thousand threads with few events use little memory (benchmarks/programs.py).
constexpr size_t kSmallestInMemory = 1 << 10;

// This much disk space stays allocated after the last block, so that open spans can still be ended
// when the disk is full.
constexpr size_t kSpareBytes = 64 << 10;

// Exceeding RLIMIT_FSIZE would send SIGXFSZ to the program.
bool is_within_file_size_limit(uint64_t size) {
  rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

// Allocates the disk space now. Otherwise a full disk would kill the program with SIGBUS at a later
// store to the mapping.
bool reserve(int file, uint64_t offset, size_t bytes) {
  if (!is_within_file_size_limit(offset + bytes)) return false;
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
  // Open the file again instead of sharing a descriptor. A lock lasts as long as any mapping of the
  // same open file description, so the blocks' mappings would prolong it.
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
  end_ = page_bytes();
  first.first_block = static_cast<uint32_t>(end_);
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
  if (file < 0 || !is_within_file_size_limit(end_ + kSpareBytes) ||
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
  if (file_) {
    if (!map_in_file(*block, purpose)) return nullptr;
  } else {
    block->pages = Pages::anonymous(header.bytes);
    if (!block->pages) return nullptr;
  }
  write_header(*block);
  return block;
}

bool BlockStore::map_in_file(Block& block, Purpose purpose) {
  size_t bytes = block.header.bytes;
  auto vacancy = purpose == Purpose::kOrdinary ? vacant_.find(bytes) : vacant_.end();
  bool reused = vacancy != vacant_.end();
  block.offset = reused ? vacancy->second : end_;
  size_t spare = reused || purpose == Purpose::kClosing ? 0 : kSpareBytes;
  int file = file_->descriptor();
  if (file < 0 || !reserve(file, block.offset, bytes + spare)) return false;
  block.pages = Pages::shared(file, block.offset, bytes);
  if (!block.pages) return false;
  if (bytes >= kHugePageBytes) platform::prefer_huge_pages(block.pages->data(), bytes);
  platform::fault_in(block.pages->data(), bytes);
  if (reused) {
    std::memset(block.data(), 0, block.size());
    vacant_.erase(vacancy);
  } else {
    end_ += bytes;
    header().end_of_blocks = end_;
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
  // Keep the page with the header, which readers need in order to find the next block.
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
