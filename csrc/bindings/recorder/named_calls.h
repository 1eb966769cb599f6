// Functions that are traced for their name, whatever their origin.
#pragma once

#include <Python.h>

#include <string>
#include <vector>

#include "bindings/recorder/code_info.h"

namespace tickline::bindings::named_calls {

// Each pattern is for a qualified name, and `*` in it stands for any text.
void choose(std::vector<std::string> patterns);

// Runs no Python code. The answer is cached in `info` until the patterns change.
[[gnu::noinline]] bool is_chosen(PyCodeObject* code, CodeInfo& info);

}  // namespace tickline::bindings::named_calls
