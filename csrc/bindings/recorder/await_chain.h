// Where a suspended task awaits: the user's coroutines, from the outermost one inwards.
#pragma once

#include <pybind11/pybind11.h>

#include <vector>

#include "bindings/recorder/code_info.h"

namespace tickline::bindings {

class AwaitChain {
 public:
  // Reads the chain of a coroutine that has just been suspended, in place of its previous one.
  // Returns how many of the leading objects are the same as they were. The objects are each of the
  // user's coroutines, followed by what it awaits. One `await` may suspend its task many times, and
  // only this tells that from a loop.
  size_t read(PyObject* coroutine);
  void clear();
  int traverse(visitproc visit, void* argument) const;

  // The name of a turn that ends in this chain. If it is new, `namer` is called with the frames and
  // the name of the library's coroutine that the innermost one awaits. Throws what that raises.
  NameId name(pybind11::handle namer) const;

  // While Python 3.11's hook is off, these two record what it would have told of these coroutines:
  // the calls that are new since the previous chain, and the time for which they were suspended.
  void count_new_calls(size_t same) const;
  void record_suspension(Ticks since) const;

 private:
  struct Link {
    pybind11::object coroutine, awaited, code;
    CodeInfo* info;
    int instruction;
  };

  std::vector<Link> links_;
  pybind11::object callee_;  // a code object, or null
};

}  // namespace tickline::bindings
