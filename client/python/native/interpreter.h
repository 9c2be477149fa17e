// Leaving and entering the interpreter.
//
// While it shuts down, Python ends a daemon thread that wants the GIL with pthread_exit(). To
// unwind through pybind11 would abort the process, or free objects without the GIL. So such a
// thread sleeps for good instead, as it does by itself from Python 3.14 on.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

namespace nnmux::python {

namespace py = pybind11;

// Nothing but pthread_exit() may unwind `call`. Inlined in a destructor, it would lose its cleanup.
template <typename Call>
[[gnu::noinline]] void SleepIfEndedIn(Call call) {
  struct Guard {
    ~Guard() {
      while (!has_returned) pause();
    }
    bool has_returned = false;
  } guard;
  call();
  guard.has_returned = true;
}

// Releases the GIL for as long as it lives.
class Unlock {
 public:
  Unlock() = default;
  Unlock(const Unlock&) = delete;
  Unlock& operator=(const Unlock&) = delete;
  ~Unlock() {
    SleepIfEndedIn([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* const thread_ = PyEval_SaveThread();
};

// Each argument is a Python object.
template <typename... Arguments>
py::object CallPython(py::handle function, const Arguments&... arguments) {
  PyObject* result = nullptr;
  SleepIfEndedIn(
      [&] { result = PyObject_CallFunctionObjArgs(function.ptr(), arguments.ptr()..., nullptr); });
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace nnmux::python
