// Keeps the cost of torch's operators within an overhead budget, by having torch report them only
// when an OperatorSchedule says so. Any thread may call these. Without a budget they do nothing.
//
// Once operators have been off, the recording has a fact that says so, and an overlay for each
// stretch in which they were on.
#pragma once

#include <cstdint>

#include "core/clock.h"
#include "include/tickline_bridge.h"

namespace tickline::operator_budget {

// `operator_ns` is what recording one operator costs. Operators must be on, as they are again
// after stop().
void start(double share, double operator_ns, void (*switch_operators)(int is_on));
void stop();

// Whether this recording lacks some operators.
bool have_been_off(uint32_t recording);

// Writes the stretch that is still open, because a snapshot is about to be taken.
void flush();

// Call when an execution trace starts, since that needs every operator.
void turn_on();

// Call only between a thread's outermost operators, since this may turn operators off.
void count_operators(uint64_t count);

// Call just after the event that shows the sign has been recorded, with the time just before that.
// `operators` are those of this thread that have not been counted, and `nodes` is autograd's
// sequence number.
void note_step_sign(tickline_step_sign sign, Ticks before, uint64_t operators, uint64_t nodes);

}  // namespace tickline::operator_budget
