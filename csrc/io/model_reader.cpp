#include "io/model_reader.h"

#include <cmath>
#include <map>

#include "base/error.h"
#include "io/limits.h"
#include "io/matrix.h"

namespace kp {
namespace {

// The destination states of each HMM state's transitions.
using Hmm = std::vector<std::vector<int32_t>>;

struct Topology {
  std::vector<Hmm> hmms;
  std::map<int32_t, size_t> phone_to_hmm;
};

Topology read_binary_topology(KaldiReader& reader) {
  Topology topology;
  const Buffer<int32_t> phones = reader.read_integers(), phone_to_hmm = reader.read_integers();
  for (int32_t phone : phones)
    if (static_cast<size_t>(phone) < phone_to_hmm.size())
      topology.phone_to_hmm[phone] = phone_to_hmm[phone];
  int32_t hmm_count = reader.read_integer();
  const bool has_self_loop_classes = hmm_count == -1;
  if (has_self_loop_classes) hmm_count = reader.read_integer();
  topology.hmms.resize(check_count(hmm_count, "HMMs", limits::kMaxPhones));
  for (Hmm& hmm : topology.hmms) {
    hmm.resize(reader.read_count("HMM states", limits::kMaxHmmStates));
    for (auto& next_states : hmm) {
      for (int pdf_class = 0; pdf_class <= has_self_loop_classes; ++pdf_class)
        reader.read_integer();
      for (int32_t n = reader.read_count("transitions", limits::kMaxHmmStates); n > 0; --n) {
        next_states.push_back(reader.read_integer());
        reader.read_float();
      }
    }
  }
  reader.expect_token("</Topology>");
  return topology;
}

Topology read_text_topology(KaldiReader& reader) {
  Topology topology;
  for (std::string token; (token = reader.read_token()) != "</Topology>";) {
    if (token == "<ForPhones>") {
      while ((token = reader.read_token()) != "</ForPhones>")
        topology.phone_to_hmm[parse_integer(token)] = topology.hmms.size();
      topology.hmms.emplace_back();
    } else if (token == "<State>" && !topology.hmms.empty()) {
      auto& next_states = topology.hmms.back().emplace_back();
      while ((token = reader.read_token()) != "</State>")
        if (token == "<Transition>") next_states.push_back(reader.read_integer());
    }
  }
  return topology;
}

void append_gmm(KaldiReader& reader, DiagGmmParameters& out) {
  std::string token = reader.read_token();
  if (token == "<GCONSTS>") {
    skip_array(reader);
    token = reader.read_token();
  }
  if (token != "<WEIGHTS>") throw_input_error("expected <WEIGHTS>, but found ", quote_text(token));
  const Buffer<float> weights = read_array(reader).to_floats();
  reader.expect_token("<MEANS_INVVARS>");
  KaldiArray means_array = read_array(reader);
  if (out.dim == 0) out.dim = check_count(means_array.cols, "dimensions", limits::kMaxDimension);
  const Buffer<float> scaled_means = std::move(means_array).to_floats();
  reader.expect_token("<INV_VARS>");
  const Buffer<float> precisions = read_array(reader).to_floats();
  reader.expect_token("</DiagGMM>");

  const size_t pdf = out.offsets.size() - 1, value_count = weights.size() * out.dim;
  if (value_count == 0 || scaled_means.size() != value_count || precisions.size() != value_count)
    throw_input_error("the weights, means and variances of pdf ", pdf, " differ in size");
  for (float weight : weights)
    if (!(weight >= 0 && std::isfinite(weight)))
      throw_input_error("pdf ", pdf, " has the weight ", weight);
  out.weights.insert(out.weights.end(), weights.begin(), weights.end());
  for (size_t i = 0; i < value_count; ++i) {
    const float variance = 1 / precisions[i], mean = scaled_means[i] * variance;
    if (!(variance > 0 && std::isfinite(variance + mean)))
      throw_input_error("pdf ", pdf, " has the mean ", mean, " with the variance ", variance);
    out.means.push_back(mean);
    out.variances.push_back(variance);
  }
  out.offsets.push_back(check_count(out.weights.size(), "Gaussians", limits::kMaxFrames));
}

}  // namespace

TransitionInfo read_transitions(KaldiReader& reader) {
  reader.expect_token("<TransitionModel>");
  reader.expect_token("<Topology>");
  const Topology topology =
      reader.binary ? read_binary_topology(reader) : read_text_topology(reader);

  const std::string tuple_token = reader.read_token();
  if (tuple_token != "<Triples>" && tuple_token != "<Tuples>")
    throw_input_error("expected <Triples> or <Tuples>, but found ", quote_text(tuple_token));
  TransitionInfo out;
  for (int32_t n = reader.read_count("transition states", limits::kMaxTransitionIds); n > 0; --n) {
    const int32_t phone = reader.read_count("phones", limits::kMaxPhones),
                  state = reader.read_integer();
    const int32_t forward_pdf = reader.read_count("pdfs", limits::kMaxPdfs);
    const int32_t self_loop_pdf =
        tuple_token == "<Tuples>" ? reader.read_count("pdfs", limits::kMaxPdfs) : forward_pdf;
    const auto hmm = topology.phone_to_hmm.find(phone);
    if (hmm == topology.phone_to_hmm.end() || hmm->second >= topology.hmms.size() ||
        static_cast<size_t>(state) >= topology.hmms[hmm->second].size())
      throw_input_error("state ", state, " of phone ", phone, " is not in the model's topology");
    const Hmm& states = topology.hmms[hmm->second];
    auto encode_state = [&](size_t s) -> int32_t {
      return s == 0 || s >= states.size() - 1 ? 0 : phone * limits::kMaxHmmStates + s;
    };
    for (int32_t next_state : states[state]) {
      out.state_pairs.push_back(next_state == state ? -1 : encode_state(state));
      out.state_pairs.push_back(next_state == state ? -1 : encode_state(next_state));
      out.pdfs.push_back(next_state == state ? self_loop_pdf : forward_pdf);
      out.phones.push_back(phone);
    }
    check_count(out.pdfs.size(), "transitions", limits::kMaxTransitionIds);
  }
  if (out.pdfs.size() == 1) throw_input_error("the model has no transitions");
  reader.expect_token("</" + tuple_token.substr(1));
  reader.expect_token("<LogProbs>");
  skip_array(reader);
  reader.expect_token("</LogProbs>");
  reader.expect_token("</TransitionModel>");
  return out;
}

DiagGmmParameters read_gmms(KaldiReader& reader) {
  DiagGmmParameters out;
  const std::string token = reader.read_token();
  if (token == "<DiagGMM>") {
    append_gmm(reader, out);
  } else if (token == "<DIMENSION>") {
    out.dim = reader.read_count("dimensions", limits::kMaxDimension);
    reader.expect_token("<NUMPDFS>");
    for (int32_t n = reader.read_count("pdfs", limits::kMaxPdfs); n > 0; --n) {
      reader.expect_token("<DiagGMM>");
      append_gmm(reader, out);
    }
  } else if (token == "<FullGMM>") {
    throw_input_error("this UBM has full covariances; convert it with fgmm-global-to-gmm");
  } else if (token.rfind("<Nnet", 0) != 0) {
    throw_input_error("expected a Kaldi model or a diagonal UBM, but found ", quote_text(token));
  }
  return out;
}

}  // namespace kp
