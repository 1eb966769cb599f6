// What the bridge records. This header needs no torch, so that the recorder can export the bits to
// the test that compares them with Python's `Option`.
#pragma once

namespace tickline::bridge {

enum Option : unsigned {
  kOn = 1,
  kShapes = 2,
  kMemory = 4,
  kFlops = 8,
  kOverloads = 16,
  kGraph = 32,  // the inputs and outputs that an execution trace needs
};

}  // namespace tickline::bridge
