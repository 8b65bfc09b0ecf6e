#include "bindings/bindings.h"

#include <cstring>

#include "base/isa.h"

using namespace kp;
using namespace kp::bindings;

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(exception);
    } catch (const InputError& error) {
      // A message may quote bytes from a corrupt file, which may not be valid UTF-8.
      const auto message = py::reinterpret_steal<py::object>(
          PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "backslashreplace"));
      py::set_error(py::module_::import("kaldiplug.errors").attr("InputError"), message);
    }
  });
  module.def("get_instruction_set", [] { return get_isa_name(get_active_isa()); });
  module.def("get_padded_size", [](int size) { return get_padded_size(size); });
  for (const Submodule& submodule : Submodule::get_registry()) {
    py::module_ python_module = module.def_submodule(submodule.name);
    submodule.define(python_module);
  }
}
