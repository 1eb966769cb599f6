#include "core/block_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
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

// This is done even where the file reads as zeros already. A write makes the pages of a whole block
// at once, in a third of the time that a mapping takes to read them in (benchmarks/queues.py).
bool write_zeros(int file, uint64_t offset, size_t bytes) {
  static std::byte zeros[kSmallBlockBytes];
  for (uint64_t end = offset + bytes; offset < end;) {
    ssize_t written = pwrite(file, zeros, std::min<uint64_t>(end - offset, sizeof zeros), offset);
    if (written < 0 && errno != EINTR) return false;
    offset += std::max<ssize_t>(written, 0);
  }
  return true;
}

// Dropping the copy orders this thread after the earlier owners' reads, which use_count() does not.
template <class T>
bool is_sole_owner(const std::shared_ptr<T>& pointer) {
  return std::shared_ptr<T>(pointer).use_count() == 2;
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
  } else if (recycled_ && recycled_->header.bytes == header.bytes) {
    block->pages = std::move(std::exchange(recycled_, nullptr)->pages);
    std::memset(block->pages->data(), 0, header.bytes);
  } else {
    block->pages = Pages::anonymous(header.bytes);
    if (!block->pages) return nullptr;
  }
  write_header(*block);
  return block;
}

bool BlockStore::map_in_file(Block& block, Purpose purpose) {
  size_t bytes = block.header.bytes;
  bool may_reuse = purpose == Purpose::kOrdinary;
  bool is_recycled = may_reuse && recycled_ && recycled_->header.bytes == bytes;
  auto vacancy = may_reuse && !is_recycled ? vacant_.find(bytes) : vacant_.end();
  bool is_vacant = vacancy != vacant_.end(), is_new = !is_recycled && !is_vacant;
  block.offset = is_recycled ? recycled_->offset : is_vacant ? vacancy->second : end_;
  size_t spare = is_new && may_reuse ? kSpareBytes : 0;
  // Readers need a reused block's header in order to find the next block.
  size_t kept = is_new ? 0 : sizeof(BlockHeader);
  int file = file_->descriptor();
  if (file < 0 || !reserve(file, block.offset, bytes + spare)) return false;
  if (!write_zeros(file, block.offset + kept, bytes - kept)) return false;
  block.pages = Pages::shared(file, block.offset, bytes);
  if (!block.pages) return false;
  platform::fault_in(block.pages->data(), bytes);
  if (is_recycled) recycled_.reset();
  if (is_vacant) vacant_.erase(vacancy);
  if (is_new) header().end_of_blocks = end_ += bytes;
  return true;
}

void BlockStore::seal(Block& block) {
  if (file_) block.pages.reset();
}

void BlockStore::recycle(std::shared_ptr<Block> block) {
  if (file_) {
    uint64_t field = block->offset + offsetof(BlockHeader, thread);
    if (pwrite(file_->descriptor(), &kVacantThread, sizeof kVacantThread, field) < 0) return;
  } else if (!is_sole_owner(block) || !is_sole_owner(block->pages)) {
    return;  // a snapshot still has it
  }
  release_recycled();
  recycled_ = std::move(block);
}

void BlockStore::release_recycled() {
  std::shared_ptr<Block> block = std::move(recycled_);
  if (!block || !file_) return;
  // Keep the page with the header.
  if (size_t rest = block->header.bytes - page_bytes()) {
    platform::punch_hole(file_->descriptor(), block->offset + page_bytes(), rest);
  }
  vacant_.emplace(block->header.bytes, block->offset);
}

void BlockStore::trim() {
  if (file_) std::ignore = ftruncate(file_->descriptor(), end_);
}

void BlockStore::detach() {
  recycled_.reset();
  if (!file_) return;
  header_->discard();
  lock_.reset();
  file_.reset();
}

}  // namespace tickline
