#include "base/isa.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "base/error.h"

namespace kp {
namespace {

Isa detect_supported_isa() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni"))
    return Isa::avx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::avx2;
#endif
  return Isa::baseline;
}

Isa get_requested_isa() {
  const char* name = std::getenv("KALDIPLUG_SIMD");
  if (name == nullptr || *name == '\0') return Isa::avx512;
  for (Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512})
    if (std::string_view(name) == get_isa_name(isa)) return isa;
  throw_input_error("KALDIPLUG_SIMD is '", name, "'; expected baseline, avx2 or avx512");
}

}  // namespace

Isa get_active_isa() {
  static const Isa isa = std::min(detect_supported_isa(), get_requested_isa());
  return isa;
}

const char* get_isa_name(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace kp
