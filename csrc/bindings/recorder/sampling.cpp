// The profiled process's part in sampling: it starts the sampler, and describes itself to it.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bindings/gil.h"
#include "bindings/recorder/code_info.h"
#include "bindings/recorder/lookup.h"
#include "core/platform.h"
#include "core/recorder.h"
#include "sampler/launch.h"
#include "sampler/subject.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

sampler::Subject g_subject;

// Another thread may start or stop a profile at any time.
template <class T>
void store_for_sampler(T& field, T value) {
  __atomic_store_n(&field, value, __ATOMIC_RELEASE);
}

void pause_sampler(bool paused) {
  uint64_t changes = __atomic_load_n(&g_subject.live.pause_changes, __ATOMIC_RELAXED);
  if (changes % 2 != paused) store_for_sampler(g_subject.live.pause_changes, changes + 1);
}

[[noreturn]] void raise_os_error(int cause) {
  errno = cause;
  PyErr_SetFromErrno(PyExc_OSError);
  throw py::error_already_set();
}

void set_texts(const Recording& recording, const std::string& main_file) {
  std::string texts =
      recording.samples_path() + '\0' + main_file + '\0' + code_roots().tickline + '\0';
  for (const std::string& folder : code_roots().libraries) texts.append(folder).push_back('\0');
  if (texts.size() >= sizeof g_subject.texts) raise_os_error(ENAMETOOLONG);
  std::memcpy(g_subject.texts, texts.c_str(), texts.size() + 1);
}

bool enrol(const Recording& recording, const std::string& main_file) {
  store_for_sampler(g_subject.live.token, uint64_t{0});
  if (!tickline_describe_interpreter(&g_subject.layout)) return false;
  set_texts(recording, main_file);
  py::object sys = lookup::item(PyImport_GetModuleDict(), lookup::interned<"sys">());
  g_subject.sys_dict = reinterpret_cast<uintptr_t>(lookup::dict_of(sys).ptr());
  g_subject.path_key = reinterpret_cast<uintptr_t>(lookup::interned<"path">());
  pause_sampler(false);
  uint64_t token = platform::random_id();
  store_for_sampler(g_subject.live.token, token);

  // This replaces any tracer that the program has named, so it is done only where it is needed.
  SamplerStatus* status = recorder::sampler_status(recording);
  if (status && status->needs_permission) prctl(PR_SET_PTRACER, status->pid.load());
  recorder::enrol_with_sampler(
      {recording.run(), reinterpret_cast<uintptr_t>(&g_subject), token, getpid()});
  return true;
}

void launch_sampler(SamplerStatus& status, const std::vector<std::string>& command,
                    const std::vector<std::string>& environment, bool parent_reaps) {
  pid_t pid = sampler::launch(command, environment, parent_reaps);
  if (pid < 0) raise_os_error(errno);
  status.pid = pid;
}

// Unlike its pid, a process's executable is gone as soon as it dies, and not only once it is
// reaped.
bool is_alive(const SamplerStatus& status) {
  struct stat ignored;
  std::string executable = "/proc/" + std::to_string(status.pid) + "/exe";
  return stat(executable.c_str(), &ignored) == 0 || (errno != ENOENT && errno != ESRCH);
}

bool await_answer(SamplerStatus& status, double seconds) {
  constexpr int64_t kLivenessNs = 2'000'000;
  auto deadline_ns = clock::nanoseconds(CLOCK_MONOTONIC) + static_cast<int64_t>(seconds * 1e9);
  status.asking_tid = platform::thread_id();
  uint32_t asked = ++status.questions;
  recorder::wake_sampler();
  for (uint32_t answered; (answered = status.answers) < asked;) {
    if (!is_alive(status) || clock::nanoseconds(CLOCK_MONOTONIC) > deadline_ns) return false;
    platform::wait_for_change(status.answers, answered, kLivenessNs);
  }
  return true;
}

template <auto member>
auto status_field(const SamplerStatus& status) {
  return (status.*member).load();
}

}  // namespace

void bind_sampling(py::module_& module) {
  py::class_<SamplerStatus>(module, "Sampler")
      .def_property_readonly("pid", status_field<&SamplerStatus::pid>)
      .def_property_readonly("unreadable", status_field<&SamplerStatus::unreadable>)
      .def_property_readonly("unwritable", status_field<&SamplerStatus::unwritable>)
      .def_property_readonly("cause", status_field<&SamplerStatus::cause>)
      .def_property_readonly("is_alive", is_alive)
      .def("launch", launch_sampler)
      .def("await_answer", await_answer, py::call_guard<WithoutGil>())
      .def("retry_with_permission", [](SamplerStatus& status) {
        status.needs_permission = true;
        status.unreadable = 0;
      });
  module.def("sampler_of", recorder::sampler_status, py::return_value_policy::reference);
  module.def("enrol_with_sampler", enrol);
  module.def("leave_sampler", [] { store_for_sampler(g_subject.live.token, uint64_t{0}); });
  module.def("pause_sampler", pause_sampler);
  module.def("show_sampler_tasks", [](py::handle tasks) {
    store_for_sampler<uint64_t>(g_subject.live.current_tasks,
                                reinterpret_cast<uintptr_t>(tasks.ptr()));
  });
}

}  // namespace tickline::bindings
