#include "core/append_only_queue.h"

#include <algorithm>
#include <array>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>

#include "check.h"

using tickline::AppendOnlyQueue;

static_assert(std::forward_iterator<AppendOnlyQueue<int>::iterator>);
static_assert(std::forward_iterator<AppendOnlyQueue<int>::const_iterator>);

TEST(a_new_queue_is_empty_and_owns_no_block) {
  const AppendOnlyQueue<int> queue;
  CHECK(queue.empty() && queue.size() == 0 && queue.block_count() == 0);
}

TEST(elements_keep_their_order_and_their_addresses) {
  AppendOnlyQueue<uint64_t> queue;
  std::vector<uint64_t*> addresses;
  for (uint64_t i = 0; i < 700'000; ++i) addresses.push_back(&queue.emplace(i));
  CHECK(queue.size() == addresses.size() && queue.block_count() > 5);
  uint64_t expected = 0;
  for (uint64_t& value : queue) {
    CHECK(value == expected && &value == addresses[expected]);
    ++expected;
  }
  CHECK(expected == addresses.size());
}

TEST(random_appends_and_clears_agree_with_a_vector) {
  std::mt19937 random(1);
  AppendOnlyQueue<std::string> queue;
  std::vector<std::string> model;
  for (int step = 0; step < 200; ++step) {
    if (random() % 8 == 0) {
      queue.clear();
      model.clear();
    }
    for (size_t count = random() % 300; count > 0; --count) {
      size_t length = random() % 40;
      CHECK(queue.emplace(length, 'x') == model.emplace_back(length, 'x'));
    }
    CHECK(queue.size() == model.size() && std::ranges::equal(queue, model));
  }
}

TEST(every_element_is_destroyed_once) {
  auto counted = std::make_shared<int>();
  {
    AppendOnlyQueue<std::shared_ptr<int>> queue;
    for (int i = 0; i < 1000; ++i) queue.emplace(counted);
    queue.clear();
    CHECK(counted.use_count() == 1 && queue.empty());
    for (int i = 0; i < 500; ++i) queue.emplace(counted);
    CHECK(counted.use_count() == 501);
  }
  CHECK(counted.use_count() == 1);
}

TEST(a_constructor_that_throws_appends_nothing) {
  struct Fussy {
    explicit Fussy(int given) : value(given) {
      if (given % 2) throw std::runtime_error("odd");
    }
    Fussy(const Fussy&) = delete;
    int value;
  };
  AppendOnlyQueue<Fussy> queue;
  for (int i = 1; i <= 4000; ++i) {
    try {
      queue.emplace(i);
    } catch (const std::runtime_error&) {
      CHECK(std::distance(queue.begin(), queue.end()) == i / 2);
    }
  }
  CHECK(queue.size() == 2000 && queue.begin()->value == 2);
}

TEST(large_and_aligned_elements_fit) {
  struct alignas(64) Large {
    std::array<char, (3 << 20) + 64> bytes;
  };
  AppendOnlyQueue<Large> queue;
  for (char i = 0; i < 3; ++i) queue.emplace().bytes.back() = i;
  char expected = 0;
  for (const Large& large : queue) {
    CHECK(reinterpret_cast<uintptr_t>(&large) % 64 == 0 && large.bytes.back() == expected++);
  }
  CHECK(expected == 3);
}

TEST(a_refused_block_loses_nothing) {
  struct OneBlock {
    using Handle = std::unique_ptr<tickline::Pages>;
    Handle acquire(size_t) {
      return std::exchange(given, true) ? nullptr : tickline::Pages::anonymous(64);
    }
    bool given = false;
  };
  AppendOnlyQueue<int, OneBlock> queue;
  try {
    for (int i = 0; i < 17; ++i) queue.emplace(i);
    CHECK(false);
  } catch (const std::bad_alloc&) {
    CHECK(queue.size() == 16 && std::ranges::max(queue) == 15);
  }
}

TEST(the_unused_end_of_a_block_is_passed_over) {
  AppendOnlyQueue<int> queue;
  queue.emplace(1);
  CHECK(queue.grow(100'000) && queue.room() >= 100'000);
  std::fill_n(queue.claim_unsafe(2), 2, 7);
  CHECK(std::ranges::equal(queue, std::vector{1, 7, 7}));
  queue.take_oldest_block_unsafe();
  CHECK(std::ranges::equal(queue, std::vector{7, 7}));
}

TEST(queues_on_different_threads_share_nothing) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      AppendOnlyQueue<int> queue;
      for (int i = 0; i < 100'000; ++i) queue.emplace(thread);
      CHECK(std::ranges::count(queue, thread) == 100'000);
    });
  }
}
