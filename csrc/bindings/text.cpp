#include "bindings/bindings.h"

#include <pybind11/stl.h>

#include "text/columns.h"
#include "text/rows.h"

namespace kp::bindings {
namespace {

std::string_view to_string_view(const Array<uint8_t>& data) {
  return {reinterpret_cast<const char*>(data.data()), static_cast<size_t>(data.size())};
}

py::list read_rows(const Array<uint8_t>& data, char separator, int max_splits, ptrdiff_t max_rows) {
  py::list rows;
  for (text::RowReader reader(to_string_view(data), separator, max_splits);
       max_rows-- && reader.read_row();) {
    rows.append(py::make_tuple(reader.line_number(), reader.fields()));
  }
  return rows;
}

py::tuple read_columns(const Array<uint8_t>& data, char separator, int first_line,
                       int min_field_count, int max_field_count,
                       const std::vector<int>& word_columns, int number_column) {
  require(number_column < min_field_count && min_field_count <= max_field_count,
          "column indices must be below min_field_count, which must not exceed max_field_count");
  for (const int column : word_columns)
    require(0 <= column && column < min_field_count,
            "column indices must be below min_field_count, which must not exceed max_field_count");
  text::ColumnTable table = call_without_gil([&] {
    return text::read_columns(to_string_view(data), separator, first_line, min_field_count,
                              max_field_count, word_columns, number_column);
  });
  py::list columns;
  for (auto& [vocabulary, codes] : table.words) {
    py::tuple words(vocabulary.size());
    for (int32_t i = 0; i < vocabulary.size(); ++i) words[i] = py::cast(vocabulary[i]);
    columns.append(py::make_tuple(words, to_array(std::move(codes))));
  }
  return py::make_tuple(to_array(std::move(table.line_numbers)), columns,
                        to_array(std::move(table.numbers)));
}

}  // namespace

KP_SUBMODULE(text, module) {
  module.def("read_rows", read_rows, "data"_a, "separator"_a, "max_splits"_a = -1,
             "max_rows"_a = -1);
  module.def("read_columns", read_columns);
}

}  // namespace kp::bindings
