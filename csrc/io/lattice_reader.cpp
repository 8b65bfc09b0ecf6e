#include "io/lattice_reader.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "io/limits.h"

namespace kp {
namespace {

constexpr uint32_t kFstMagic = 0x7EB2FDD6;
constexpr int32_t kHasSymbolTables = 3;

// Adds an arc whose transition ids are those appended since `first_id`.
void add_arc(Lattice& lattice, int32_t from_state, int32_t to_state, float graph_cost,
             float acoustic_cost, size_t first_id) {
  if (std::isnan(graph_cost + acoustic_cost) || std::min(graph_cost, acoustic_cost) == -INFINITY)
    throw_input_error("the lattice has the weight ", graph_cost, ",", acoustic_cost);
  if (graph_cost == INFINITY || acoustic_cost == INFINITY)
    return lattice.transition_ids.resize(first_id);
  const int32_t end_id =
      check_count(lattice.transition_ids.size(), "lattice frames", limits::kMaxMatrixValues);
  const auto first = static_cast<int32_t>(first_id);
  lattice.arcs.push_back({from_state, to_state, graph_cost, acoustic_cost, first, end_id - first});
}

std::string_view read_type_name(ByteReader& bytes) {
  const size_t size = check_count(bytes.read_raw<int32_t>(), "characters in an FST type", 256);
  return {bytes.consume(size), size};
}

Lattice read_binary(ByteReader& bytes) {
  if (bytes.read_raw<uint32_t>() != kFstMagic)
    throw_input_error("expected a lattice, but found other data");
  if (const auto type = read_type_name(bytes); type != "vector")
    throw_input_error("expected a lattice, but found an FST of type ", quote_text(type));
  const std::string arc_type(read_type_name(bytes));
  const bool is_compact = arc_type == "compactlattice44";
  if (!is_compact && arc_type != "lattice4")
    throw_input_error("expected a lattice, but found an FST with arcs of type ",
                      quote_text(arc_type));
  bytes.skip(4);  // version
  if (bytes.read_raw<int32_t>() & kHasSymbolTables)
    throw_input_error("the lattice has symbol tables");
  bytes.skip(8);  // properties
  const auto start = bytes.read_raw<int64_t>();
  Lattice lattice;
  lattice.state_count =
      check_count(bytes.read_raw<int64_t>(), "lattice states", limits::kMaxLatticeStates);
  bytes.skip(8);  // the arc count, which Kaldi may leave at 0

  auto check_state = [&](int64_t state) {
    if (state < 0 || state >= lattice.state_count)
      throw_input_error("the lattice references state ", state, ", but has only ",
                        lattice.state_count);
    return static_cast<int32_t>(state);
  };
  auto& ids = lattice.transition_ids;
  auto read_weight = [&] {
    const auto costs = bytes.read_raw<std::array<float, 2>>();
    if (const size_t n =
            is_compact ? check_count(bytes.read_raw<int32_t>(), "frames", limits::kMaxFrames) : 0) {
      const char* id_bytes = bytes.consume(n * sizeof(int32_t));
      ids.resize(ids.size() + n);
      std::memcpy(ids.data() + ids.size() - n, id_bytes, n * sizeof(int32_t));
    }
    return costs;
  };

  for (int32_t state = 0; state < lattice.state_count; ++state) {
    size_t first_id = ids.size();
    const auto final_costs = read_weight();
    add_arc(lattice, state, Lattice::kFinal, final_costs[0], final_costs[1], first_id);
    for (int n = check_count(bytes.read_raw<int64_t>(), "arcs", limits::kMaxLatticeStates); n > 0;
         --n) {
      first_id = ids.size();
      const auto labels = bytes.read_raw<std::array<int32_t, 2>>();
      if (!is_compact && labels[0] != 0) ids.push_back(labels[0]);
      const auto costs = read_weight();
      add_arc(lattice, state, check_state(bytes.read_raw<int32_t>()), costs[0], costs[1], first_id);
    }
  }
  if (start == -1) return {};
  lattice.start = check_state(start);
  return lattice;
}

// Returns the prefix of `text` before `separator`, and removes both from `text`.
std::string_view split_prefix(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

// A line is `from [weight]`, `from to word [weight]` or `from to id word [weight]`.
void add_text_line(Lattice& lattice, const std::string* fields, size_t field_count) {
  const bool has_weight = fields[field_count - 1].find(',') != std::string::npos;
  const size_t label_count = field_count - has_weight;
  if (label_count != 1 && label_count != 3 && label_count != 4)
    throw_input_error("expected a lattice's arc, but found a line that starts with ",
                      quote_text(fields[0]));
  auto parse_state = [&](const std::string& field) {
    const int32_t id =
        check_count(parse_integer(field), "lattice states", limits::kMaxLatticeStates);
    lattice.state_count = std::max(lattice.state_count, id + 1);
    return id;
  };
  const bool is_first_line = lattice.state_count == 0;
  const int32_t from_state = parse_state(fields[0]),
                to_state = label_count == 1 ? Lattice::kFinal : parse_state(fields[1]);
  if (is_first_line) lattice.start = from_state;

  auto& ids = lattice.transition_ids;
  const size_t first_id = ids.size();
  if (const int32_t id = label_count == 4 ? parse_integer(fields[2]) : 0) ids.push_back(id);
  std::string_view weight = has_weight ? std::string_view(fields[field_count - 1]) : "0,0";
  const float graph_cost = parse_float(split_prefix(weight, ',')),
              acoustic_cost = parse_float(split_prefix(weight, ','));
  while (!weight.empty()) ids.push_back(parse_integer(split_prefix(weight, '_')));
  add_arc(lattice, from_state, to_state, graph_cost, acoustic_cost, first_id);
}

Lattice read_text(KaldiReader& reader) {
  if (!reader.consume_line_end()) throw_input_error("expected a lattice, but found other data");
  Lattice lattice;
  std::array<std::string, 5> fields;
  size_t line_count = 0;
  for (; !reader.consume_line_end(); ++line_count) {
    size_t field_count = 0;
    do {
      if (field_count == fields.size())
        throw_input_error("a line of the lattice has more than five fields");
      fields[field_count++] = reader.read_word();
    } while (!reader.consume_line_end());
    add_text_line(lattice, fields.data(), field_count);
  }
  if (static_cast<size_t>(lattice.state_count) > 2 * line_count + 100'000)
    throw_input_error("the lattice references state ", lattice.state_count - 1, ", but has only ",
                      line_count, " lines");
  std::stable_sort(lattice.arcs.begin(), lattice.arcs.end(),
                   [](const auto& a, const auto& b) { return a.from_state < b.from_state; });
  return lattice;
}

}  // namespace

Lattice read_lattice(KaldiReader& reader) {
  const bool binary = reader.bytes.peek() == (kFstMagic & 0xFF);
  return binary ? read_binary(reader.bytes) : read_text(reader);
}

}  // namespace kp
