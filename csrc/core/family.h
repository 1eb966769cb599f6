// A process and its descendants share one small mapping, through which a parent offers its
// recording to them. That reaches workers that were started before the profile, with no thread,
// signal or pipe, and nobody waits for anybody.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/own_file.h"
#include "core/pages.h"
#include "core/recording.h"

namespace tickline {

struct Offer {
  uint64_t leader;
  Run run;
  RecordingOptions options;
  bool folder_is_temporary;  // it exists only once a child has made it
  char folder[2048];
  char settings[1024];  // for the Python layer
};

// What became of the children that took up an offer.
struct Tally {
  std::atomic<uint64_t> joined, made_way;  // files made, and files removed to make room
  std::atomic<uint64_t> refused;           // could not make their file
  std::atomic<int32_t> cause;              // the errno of the last of those
};

// Call with the recorder's mutex held.
class Family {
 public:
  Family();

  // Changes whenever any member starts or stops recording. Never 0.
  const std::atomic<uint64_t>& epoch() const;
  void announce_change();

  // False if too many members are recording at once.
  bool make_offer(Offer offer);
  void withdraw_offer();

  // That of the nearest ancestor with one.
  std::optional<Offer> offer_to_us() const;

  // Null once that run's offer has been withdrawn.
  Tally* tally_of(uint64_t run) const;

  // What a child that is not forked needs in order to join(). Empty if none can.
  std::string address() const;
  bool join(const std::string& address);

  void become_forked_child();

 private:
  struct Board;

  Board& board() const;

  std::unique_ptr<OwnFile> file_;
  std::unique_ptr<Pages> pages_;
  uint64_t member_;
  std::vector<uint64_t> ancestors_;  // nearest last
  std::optional<size_t> slot_;
};

}  // namespace tickline
