// Stands in for libFuzzer, with any compiler: mutates the given files, the same way every time.
// Usage: seeded_driver RUNS FILE...
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>
#include <string>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// A target with binary input defines this. Other targets get the JSON mutations below.
extern "C" [[gnu::weak]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                                        unsigned seed);

namespace {

const std::vector<std::string> kTokens = {"\"",
                                          "\\",
                                          "\\u",
                                          "\\ud83d",
                                          "\\ude00",
                                          "{",
                                          "}",
                                          "[",
                                          "]",
                                          ",",
                                          ":",
                                          "-",
                                          ".",
                                          "e",
                                          "0",
                                          "e400",
                                          "e-400",
                                          "null",
                                          "NaN",
                                          "-inf",
                                          "\xC0",
                                          "\xF0\x9F",
                                          "\n",
                                          std::string(1, '\0'),
                                          "9223372036854775807",
                                          std::string(300, '['),
                                          std::string(3000, 'x')};

class Mutator {
 public:
  explicit Mutator(const std::vector<std::string>& seeds) : seeds_(seeds) {}

  std::string next() {
    std::string text = pick(seeds_);
    for (size_t edits = 1 + below(3); edits > 0 && !text.empty(); --edits) edit(text);
    return text;
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  const std::string& pick(const std::vector<std::string>& all) { return all[below(all.size())]; }

  void edit(std::string& text) {
    if (LLVMFuzzerCustomMutator) {
      auto* bytes = reinterpret_cast<uint8_t*>(text.data());
      return text.resize(LLVMFuzzerCustomMutator(bytes, text.size(), text.size(), random_()));
    }
    size_t at = below(text.size());
    size_t choice = below(8);
    if (choice == 0) {
      text.resize(at);
    } else if (choice == 1) {
      text[at] = static_cast<char>(below(256));
    } else if (choice == 2) {
      text.erase(at, 1 + below(8));
    } else if (choice < 5) {
      text.insert(at, pick(kTokens));
    } else {
      // The seeds have one event per line, so inserting a whole line usually keeps the JSON valid.
      text.insert(text.find('\n', at) + 1, line_of(pick(seeds_)));
    }
  }

  std::string line_of(const std::string& text) {
    size_t first = text.rfind('\n', below(text.size())) + 1;
    return text.substr(first, text.find('\n', first) + 1 - first);
  }

  const std::vector<std::string>& seeds_;
  std::mt19937_64 random_{1};
};

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t) {
  static std::mt19937_64 random{2};
  uint8_t& byte = data[random() % size];
  byte ^= random() % 2 ? 1 << random() % 8 : random();
  return size;
}

int main(int argc, char** argv) {
  std::vector<std::string> seeds;
  for (int at = 2; at < argc; ++at) {
    seeds.push_back((std::ostringstream() << std::ifstream(argv[at]).rdbuf()).str());
  }
  Mutator mutator(seeds);
  int runs = std::stoi(argv[1]);
  for (int run = 0; run < runs; ++run) {
    std::string text = mutator.next();
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  }
  std::printf("%d mutated inputs read\n", runs);
}
