// Guesses, as each update of an optimizer ends, whether that also ends a turn of the training loop.
// The analysis decides the same afterwards, from more evidence (_analysis/steps/turns.py). A wrong
// guess only wastes some operators, since a step counts as detailed only if it has them all.
#pragma once

#include <cstdint>
#include <utility>

namespace tickline {

class TrainingTurns {
 public:
  void note_fetch() { has_fetched_ = true; }

  // `nodes` is how many nodes autograd has made so far. A turn is taken to have as many updates as
  // the one before it.
  bool ends_with_update(uint64_t nodes) {
    if (begins_turn(nodes - std::exchange(nodes_, nodes)) && position_ > 0) {
      length_ = std::exchange(position_, 0);
    }
    ++updates_;
    return ++position_ == length_;
  }

  // The ranks of a job agree on this, even if one has guessed wrongly before.
  uint64_t number() const { return updates_ / length_; }

 private:
  // Both are as in turns.py.
  static constexpr uint64_t kMostPassesPerBatch = 8, kMostModels = 4;

  bool begins_turn(uint64_t new_nodes) {
    bool begins_cycle = new_nodes > 0 && pass_begins_cycle(new_nodes);
    if (std::exchange(has_fetched_, false)) {
      passes_left_in_batch_ = kMostPassesPerBatch - 1;
      return true;
    }
    if (passes_left_in_batch_ == 0) return begins_cycle;
    passes_left_in_batch_ -= new_nodes > 0;
    return false;
  }

  // Models that take turns show as a cycle in the number of nodes that their passes make. The first
  // pass is not compared, since it includes the program's start-up.
  bool pass_begins_cycle(uint64_t new_nodes) {
    uint64_t pass = passes_++, shortest = 1;
    for (uint64_t period = kMostModels; period > 0; --period) {
      if (pass > period && recent_nodes_[(pass - period) % kMostModels] != new_nodes) {
        is_ruled_out_[period] = true;
      }
      if (!is_ruled_out_[period]) shortest = period;
    }
    recent_nodes_[pass % kMostModels] = new_nodes;
    return pass % shortest == 0;
  }

  uint64_t nodes_ = 0, updates_ = 0, passes_ = 0;
  uint64_t position_ = 0, length_ = 1;  // in updates
  uint64_t passes_left_in_batch_ = 0;
  uint64_t recent_nodes_[kMostModels] = {};
  bool is_ruled_out_[kMostModels + 1] = {};
  bool has_fetched_ = false;
};

}  // namespace tickline
