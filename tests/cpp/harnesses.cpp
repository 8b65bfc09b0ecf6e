#include "harnesses.h"

#include <cassert>
#include <cmath>

#include "base/error.h"
#include "io/lattice_reader.h"
#include "io/matrix.h"
#include "io/model_reader.h"
#include "io/posterior_reader.h"
#include "text/columns.h"
#include "text/rows.h"

namespace kp::testing {
namespace {

// A stream returns short reads, as a pipe may; a file is seekable.
KaldiReader make_reader(std::string_view input, bool is_stream) {
  auto source = [=](char* dst, size_t size, int64_t offset) -> size_t {
    if (static_cast<size_t>(offset) >= input.size()) return 0;
    return input.copy(dst, is_stream ? std::min<size_t>(size, 61) : size, offset);
  };
  if (is_stream) return KaldiReader(ByteReader(source));
  return KaldiReader(ByteReader(source, 0, input.size()));
}

// Parses each entry from a file and records it from a stream. Both must consume the same bytes.
template <class Read, class Skip>
void read_archive(std::string_view input, Read read, Skip skip) {
  KaldiReader file = make_reader(input, false), stream = make_reader(input, true);
  while (const auto key = file.read_key()) {
    const int64_t start = file.bytes.position();
    file.begin_object();
    read(file);
    assert(stream.read_key() == key);
    const std::string recorded = stream.bytes.record_bytes([&] {
      stream.begin_object();
      skip(stream);
    });
    assert(recorded == input.substr(start, file.bytes.position() - start));
  }
}

void check_merged(const Posteriors& unmerged) {
  static const std::vector<int32_t> new_ids = [] {
    std::vector<int32_t> ids(4096, -1);
    for (size_t id = 1; id < ids.size(); ++id) ids[id] = id / 7;
    return ids;
  }();
  const Posteriors merged = merge_posteriors(unmerged.view(), {new_ids.data(), 4096}, 0.01f);
  assert(merged.offsets.size() == unmerged.offsets.size());
  assert(static_cast<size_t>(merged.offsets.back()) == merged.ids.size());
  for (float weight : merged.weights) assert(weight >= 0.01f && std::isfinite(weight));
}

void fuzz_arrays(std::string_view input) {
  auto read = [](KaldiReader& reader) {
    KaldiArray array = read_array(reader);
    const size_t rows = array.rows, size = rows * array.cols;
    assert(rows <= static_cast<size_t>(reader.bytes.position()));  // callers allocate per row
    assert(std::move(array).to_floats().size() == size);
  };
  read_archive(input, read, skip_array);
}

void fuzz_lattices(std::string_view input) {
  auto read = [](KaldiReader& reader) {
    const Lattice lattice = read_lattice(reader);
    const Posteriors posteriors = compute_lattice_posteriors(lattice, {0.1, 1}),
                     one_best = find_best_path(lattice, {0.1, 1});
    assert(posteriors.offsets.size() == one_best.offsets.size());
    for (size_t t = 0; t + 1 < posteriors.offsets.size(); ++t) {
      double sum = 0;
      for (int32_t e = posteriors.offsets[t]; e < posteriors.offsets[t + 1]; ++e)
        sum += posteriors.weights[e];
      assert(std::abs(sum - 1) < 1e-2);
    }
    check_merged(posteriors);
    check_merged(one_best);
  };
  read_archive(input, read, read_lattice);
}

void fuzz_alignments(std::string_view input) {
  read_archive(input, read_alignment, read_alignment);
}

void fuzz_posteriors(std::string_view input) {
  read_archive(
      input, [](KaldiReader& reader) { check_merged(read_posteriors(reader)); }, read_posteriors);
}

void fuzz_models(std::string_view input) {
  KaldiReader reader = make_reader(input, input.size() % 2);
  reader.begin_object();
  if (reader.bytes.peek(32).find("<TransitionModel>") != std::string_view::npos) {
    const TransitionInfo transitions = read_transitions(reader);
    assert(transitions.pdfs.size() > 1 && transitions.pdfs.size() == transitions.phones.size());
  }
  const DiagGmmParameters gmms = read_gmms(reader);
  assert(gmms.weights.size() == static_cast<size_t>(gmms.offsets.back()));
  assert(gmms.means.size() == gmms.weights.size() * gmms.dim);
  for (float variance : gmms.variances) assert(variance > 0 && std::isfinite(variance));
}

void fuzz_tables(std::string_view input) {
  for (const char separator : {' ', ',', ';'})
    for (const int max_splits : {-1, 0, 1})
      for (text::RowReader rows(input, separator, max_splits); rows.read_row();)
        for (const std::string_view field : rows.fields())
          assert(field.find_first_of("\r\n") == field.npos);
  const char separator = input.find(';') == input.npos ? ' ' : ';';
  const text::ColumnTable table = text::read_columns(input, separator, 1, 3, 4, {0, 1}, 2);
  assert(table.numbers.size() == table.line_numbers.size());
  for (const auto& [words, codes] : table.words)
    for (const int32_t code : codes) assert(!words[code].empty());
}

}  // namespace

const std::map<std::string, Harness> kHarnesses = {
    {"arrays", fuzz_arrays},         {"lattices", fuzz_lattices}, {"alignments", fuzz_alignments},
    {"posteriors", fuzz_posteriors}, {"models", fuzz_models},     {"tables", fuzz_tables}};

bool is_accepted(Harness harness, std::string_view input) {
  try {
    harness(input);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace kp::testing
