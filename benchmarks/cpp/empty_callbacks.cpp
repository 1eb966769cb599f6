// The lower bound on any operator profiler's overhead: torch callbacks that only read the clock.
#include <ATen/record_function.h>

#include "core/clock.h"

namespace {

at::CallbackHandle g_handle;

void read_clock() { asm volatile("" : : "r"(tickline::clock::cycles())); }

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction&) {
  read_clock();
  return nullptr;
}

void on_end(const at::RecordFunction&, at::ObserverContext*) { read_clock(); }

}  // namespace

extern "C" void attach(int inputs) {
  g_handle =
      at::addGlobalCallback(at::RecordFunctionCallback(on_begin, on_end).needsInputs(inputs));
}

extern "C" void detach() { at::removeCallback(g_handle); }
