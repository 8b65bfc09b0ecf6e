// Reading of Kaldi objects, and conversion of lattices to posteriors.
#include "bindings/posteriors.h"

#include <pybind11/stl.h>

#include "io/lattice_reader.h"
#include "io/matrix.h"
#include "io/model_reader.h"
#include "io/posterior_reader.h"
#include "io/posterior_writer.h"

namespace kp::bindings {
namespace {

KaldiReader make_stream_reader(py::function read_into) {
  return KaldiReader(ByteReader([read_into](char* dst, size_t size, int64_t) {
    py::gil_scoped_acquire acquire_gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    return read_into(py::memoryview::from_memory(dst, size)).cast<size_t>();
  }));
}

py::array to_numpy(KaldiArray array) {
  std::vector<py::ssize_t> shape{array.cols};
  if (!array.is_vector) shape.insert(shape.begin(), array.rows);
  return std::visit([&](auto& values) -> py::array { return to_array(std::move(values), shape); },
                    array.values);
}

template <class Read>
auto read_object(KaldiReader& reader, Read read) {
  return call_without_gil([&] {
    reader.begin_object();
    return read(reader);
  });
}

void skip_object(KaldiReader& reader, std::string_view kind) {
  reader.begin_object();
  if (kind == "array")
    skip_array(reader);
  else if (kind == "lattice")
    read_lattice(reader);
  else if (kind == "alignment")
    read_alignment(reader);
  else
    read_posteriors(reader);
}

IdMap make_id_map(const std::optional<Array<int32_t>>& new_ids) {
  return new_ids ? IdMap{new_ids->data(), static_cast<int32_t>(new_ids->size())}
                 : IdMap{nullptr, 0};
}

void define_reader(py::module_& module) {
  py::class_<KaldiReader>(module, "Reader")
      .def(py::init(&make_stream_reader), "read_into"_a)
      .def(py::init([](int descriptor, int64_t offset) {
             return KaldiReader(ByteReader::from_file(descriptor, offset));
           }),
           "descriptor"_a, "offset"_a)
      .def_readonly("binary", &KaldiReader::binary)
      .def("get_position", [](KaldiReader& reader) { return reader.bytes.position(); })
      .def("peek",
           [](KaldiReader& reader, size_t size) { return py::bytes(reader.bytes.peek(size)); })
      .def("read_key",
           [](KaldiReader& reader) { return py::bytes(reader.read_key().value_or("")); })
      .def("begin_object", &KaldiReader::begin_object)
      .def("expect_token", &KaldiReader::expect_token)
      .def("read_integer", &KaldiReader::read_integer)
      .def("read_integers", [](KaldiReader& reader) { return to_array(reader.read_integers()); })
      .def("read_array",
           [](KaldiReader& reader) { return to_numpy(read_object(reader, read_array)); })
      .def("read_nested_array", [](KaldiReader& reader) { return to_numpy(read_array(reader)); })
      .def("read_lattice", [](KaldiReader& reader) { return read_object(reader, read_lattice); })
      .def("read_alignment",
           [](KaldiReader& reader) { return to_array(read_object(reader, read_alignment)); })
      .def("read_posteriors",
           [](KaldiReader& reader) { return to_arrays(read_object(reader, read_posteriors)); })
      .def("skip_object", &skip_object, py::call_guard<py::gil_scoped_release>())
      .def("read_object_bytes",
           [](KaldiReader& reader, std::string_view kind) {
             return py::bytes(call_without_gil(
                 [&] { return reader.bytes.record_bytes([&] { skip_object(reader, kind); }); }));
           })
      .def("read_transitions",
           [](KaldiReader& reader) {
             TransitionInfo transitions;
             const std::string serialized =
                 reader.bytes.record_bytes([&] { transitions = read_transitions(reader); });
             return py::make_tuple(
                 to_array(std::move(transitions.pdfs)), to_array(std::move(transitions.phones)),
                 to_array(std::move(transitions.state_pairs)), py::bytes(serialized));
           })
      .def("read_gmms", [](KaldiReader& reader) {
        DiagGmmParameters gmms = call_without_gil([&] { return read_gmms(reader); });
        const std::vector<py::ssize_t> shape{gmms.offsets.back(), gmms.dim};
        return py::make_tuple(to_array(std::move(gmms.offsets)), to_array(std::move(gmms.weights)),
                              to_array(std::move(gmms.means), shape),
                              to_array(std::move(gmms.variances), shape));
      });
}

}  // namespace

KP_SUBMODULE(kaldi, module) {
  py::class_<Lattice>(module, "Lattice")
      .def_readonly("state_count", &Lattice::state_count)
      .def_property_readonly("arc_count",
                             [](const Lattice& lattice) { return lattice.arcs.size(); });
  define_reader(module);

  module.def("compute_lattice_posteriors",
             [](const Lattice& lattice, double acoustic_scale, double graph_scale, bool one_best,
                std::optional<Array<int32_t>> new_ids, float min_weight) {
               const IdMap map = make_id_map(new_ids);
               return to_arrays(call_without_gil([&] {
                 const auto search = one_best ? find_best_path : compute_lattice_posteriors;
                 return merge_posteriors(search(lattice, {acoustic_scale, graph_scale}).view(), map,
                                         min_weight);
               }));
             });
  module.def("encode_posteriors", [](const PosteriorArrays& arrays) {
    return py::bytes(encode_posteriors(make_view(arrays)));
  });
  module.def("merge_posteriors", [](const PosteriorArrays& arrays,
                                    std::optional<Array<int32_t>> new_ids, float min_weight) {
    const PosteriorsView posteriors = make_view(arrays);
    const IdMap map = make_id_map(new_ids);
    return to_arrays(
        call_without_gil([&] { return merge_posteriors(posteriors, map, min_weight); }));
  });
}

}  // namespace kp::bindings
