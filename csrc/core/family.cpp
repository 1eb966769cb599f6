#include "core/family.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "core/platform.h"

namespace tickline {
namespace {

constexpr size_t kSlots = 192;

// Changes with the board's layout, in case a child has another release of tickline.
constexpr uint64_t kBoardVersion = 2;

bool is_gone(int32_t pid) { return kill(pid, 0) != 0 && errno == ESRCH; }

}  // namespace

struct Family::Board {
  uint64_t token;  // with kBoardVersion added
  std::atomic<uint64_t> epoch;
  std::atomic<int32_t> owners[kSlots];  // a pid claims a slot,
  std::atomic<uint64_t> runs[kSlots];   // and a run's id says that its offer is complete
  Tally tallies[kSlots];
  Offer offers[kSlots];
};

Family::Family()
    : file_(std::make_unique<OwnFile>(platform::memory_file(sizeof(Board)))),
      member_(platform::random_id()) {
  pages_ = Pages::shared(file_->descriptor(), 0, sizeof(Board));
  if (!pages_) throw std::bad_alloc();
  board().token = platform::random_id() + kBoardVersion;
  // A random start, so that an epoch remembered from before join() does not recur.
  board().epoch = (platform::random_id() >> 1) + 1;
}

Family::Board& Family::board() const { return *reinterpret_cast<Board*>(pages_->data()); }

const std::atomic<uint64_t>& Family::epoch() const { return board().epoch; }

void Family::announce_change() { ++board().epoch; }

bool Family::make_offer(Offer offer) {
  offer.leader = member_;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    int32_t owner = board().owners[slot];
    if (owner != 0 && !is_gone(owner)) continue;
    if (!board().owners[slot].compare_exchange_strong(owner, getpid())) continue;
    board().runs[slot] = 0;
    board().offers[slot] = offer;
    Tally& tally = board().tallies[slot];
    tally.joined = tally.made_way = tally.refused = 0;
    board().runs[slot] = offer.run.id;
    slot_ = slot;
    return true;
  }
  return false;
}

void Family::withdraw_offer() {
  if (!slot_) return;
  board().runs[*slot_] = 0;
  board().owners[*slot_] = 0;
  slot_.reset();
}

std::optional<Offer> Family::offer_to_us() const {
  for (auto ancestor = ancestors_.rbegin(); ancestor != ancestors_.rend(); ++ancestor) {
    for (size_t slot = 0; slot < kSlots; ++slot) {
      uint64_t run = board().runs[slot];
      if (run == 0 || board().offers[slot].leader != *ancestor) continue;
      Offer offer = board().offers[slot];
      // A read-modify-write, which the copy cannot be moved past: was the slot reused meanwhile?
      if (board().runs[slot].fetch_add(0) == run && !is_gone(board().owners[slot])) return offer;
    }
  }
  return std::nullopt;
}

Tally* Family::tally_of(uint64_t run) const {
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (board().runs[slot] == run) return &board().tallies[slot];
  }
  return nullptr;
}

std::string Family::address() const {
  std::string address = platform::path_of_open_file(file_->descriptor());
  if (address.empty()) return {};
  address += " " + std::to_string(board().token - kBoardVersion);
  for (uint64_t ancestor : ancestors_) address += " " + std::to_string(ancestor);
  return address + " " + std::to_string(member_);
}

bool Family::join(const std::string& address) {
  size_t space = address.find(' ');
  if (space == address.npos) return false;
  std::vector<uint64_t> numbers;
  for (char* at = const_cast<char*>(&address[space]); *at == ' ';) {
    char* start = at;
    numbers.push_back(std::strtoull(start, &at, 10));
    if (at == start) return false;
  }

  // The parent may be gone and its pid reused, so look before opening and again before mapping.
  std::string path = address.substr(0, space);
  struct stat status;
  if (stat(path.c_str(), &status) != 0 || status.st_size != sizeof(Board)) return false;
  auto file = std::make_unique<OwnFile>(open(path.c_str(), O_RDWR | O_CLOEXEC));
  uint64_t token = 0;
  if (pread(file->descriptor(), &token, sizeof token, 0) <= 0) return false;
  if (token != numbers[0] + kBoardVersion) return false;
  std::unique_ptr<Pages> pages = Pages::shared(file->descriptor(), 0, sizeof(Board));
  if (!pages) return false;

  file_ = std::move(file);
  std::ignore = pages_.release();  // another thread may be reading the old epoch
  pages_ = std::move(pages);
  ancestors_.assign(numbers.begin() + 1, numbers.end());
  return true;
}

void Family::become_forked_child() {
  ancestors_.push_back(std::exchange(member_, platform::random_id()));
  slot_.reset();
}

}  // namespace tickline
