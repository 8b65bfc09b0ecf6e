// Helpers shared by the bindings. Each bindings file defines one submodule of kaldiplug._core, with
// a stub of the same name in kaldiplug/_core/. Include this header first: Python.h must precede all
// system headers. The files are compiled as one translation unit, with little optimization.
//
// Functions that take or return Python objects require the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/error.h"

namespace kp::bindings {

namespace py = pybind11;
using namespace py::literals;

// A C-contiguous NumPy array. An argument with another dtype or layout is copied.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

// Registry entry. The registry is filled during static initialization, and read once at import.
struct Submodule {
  const char* name;
  void (*define)(py::module_&);

  static std::vector<Submodule>& get_registry() {
    static std::vector<Submodule> submodules;
    return submodules;
  }
};

// Defines and registers submodule `name`. The block that follows populates `module`.
#define KP_SUBMODULE(name, module)                                                       \
  static void define_##name(py::module_&);                                               \
  [[maybe_unused]] static const bool registered_##name =                                 \
      (kp::bindings::Submodule::get_registry().push_back({#name, define_##name}), true); \
  static void define_##name(py::module_& module)

// Throws InputError with the concatenated `message` unless `condition` is true. Reentrant.
template <class... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) throw_input_error(message...);
}

// Whether every element of `ids` is in [begin, end).
template <class T>
bool is_in_range(const Array<T>& ids, ptrdiff_t begin, ptrdiff_t end) {
  return std::all_of(ids.data(), ids.data() + ids.size(),
                     [&](T id) { return id >= begin && id < end; });
}

// Returns a view that borrows from `array`. Throws InputError unless `array` is 2-dimensional.
template <class T>
MatrixView<const T> make_view(const Array<T>& array) {
  require(array.ndim() == 2, "expected a matrix, but the array has ", array.ndim(), " axes");
  return {array.data(), array.shape(0), static_cast<int>(array.shape(1))};
}

// Returns a writable view that borrows from `array`, which must be 2-dimensional.
template <class T>
MatrixView<T> make_mutable_view(Array<T>& array) {
  return {array.mutable_data(), array.shape(0), static_cast<int>(array.shape(1))};
}

// Transfers ownership of `values` to a NumPy array without a copy. An empty `shape` means 1-D.
template <class Vector>
Array<typename Vector::value_type> to_array(Vector values, std::vector<py::ssize_t> shape = {}) {
  if (shape.empty()) shape.push_back(values.size());
  auto* heap_values = new Vector(std::move(values));
  py::capsule owner(heap_values, [](void* p) { delete static_cast<Vector*>(p); });
  return Array<typename Vector::value_type>(std::move(shape), heap_values->data(), owner);
}

// Returns `function()`, called with the GIL released. It must not create or destroy Python objects.
template <class Function>
auto call_without_gil(Function&& function) {
  py::gil_scoped_release release_gil;
  return function();
}

}  // namespace kp::bindings
