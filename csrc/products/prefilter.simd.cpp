#include "products/prefilter.hpp"

#include "simd/buffer.hpp"
#include "simd/operations.hpp"

#ifdef __ARM_FEATURE_DOTPROD
#include <arm_neon.h>
#elif defined(__aarch64__) && defined(__linux__) && !defined(__clang__)
// Clang's assembler accepts `sdot` only if the compiler's target has it.
#define PYLSASPK_DETECT_SDOT
#include <sys/auxv.h>
#endif

namespace pylsaspk::products {
namespace {

using simd::load;
using std::int64_t;
using std::uint32_t;
using Floats = simd::Vector<float>;
using Ints = simd::Vector<std::int32_t>;
using Unsigned = simd::Vector<uint32_t>;
using Halves = simd::Vector<std::uint16_t>;

constexpr int kLanes = simd::kLanes<float>;
constexpr float kInfinity = simd::kInfinity<float>;
constexpr int kTileQueries = 4;
constexpr int kTileVectors = simd::kTarget == simd::Target::avx512 ? 4 : 2;
constexpr int kMaxBisections = 20;
constexpr int kPrefetchRows = 4;
// Keeps the quantization step of a zero row positive.
constexpr float kMinPeak = 1e-15f;

constexpr auto add = [](auto a, auto b) { return a + b; };
constexpr auto take_max = [](auto a, auto b) { return a > b ? a : b; };
constexpr auto take_min = [](auto a, auto b) { return a < b ? a : b; };

bool has_vnni() {
#ifdef __AVX512F__
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

// Returns whether the CPU has an instruction for 8-bit dot products.
bool has_dot_product() {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(PYLSASPK_DETECT_SDOT)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
  return has_vnni();
#endif
}

// Without an instruction for 8-bit dot products, each segment is summed in 16 bits, which saves
// widening every product. The lower half of a lane sums bytes 0 and 1 of the words, and the upper
// half bytes 2 and 3. Intermediate sums may wrap around. The final ones fit by the Cauchy-Schwarz
// inequality, because the codes of each half have at most this L2 norm, plus 3 from rounding.
constexpr float get_max_half_norm(Side side) { return side == Side::queries ? 146 : 216; }
static_assert(2 * kSegmentWords <= 36 &&
              (get_max_half_norm(Side::queries) + 3) * (get_max_half_norm(Side::references) + 3) <
                  1 << 15);

// Returns the largest magnitude of a code. Sums must fit in 32 bits and, without VNNI, the sum of
// two products in 16 bits.
int get_max_code(Side side, int64_t width) {
  const int max_code = side == Side::references || has_vnni() ? 127 : 63;
  return take_min(max_code, int(__builtin_sqrt(2e9 / width)));
}

// Adds to each lane the four products of its unsigned bytes in a and its signed bytes in b.
// Requires has_dot_product().
[[gnu::always_inline, maybe_unused]] inline Unsigned add_products(Unsigned sums,
                                                                  [[maybe_unused]] Unsigned a,
                                                                  [[maybe_unused]] Unsigned b) {
#ifdef __AVX512F__
  // The intrinsic would need the whole file compiled for VNNI, which early AVX-512 lacks.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(__ARM_FEATURE_DOTPROD)
  // Without VNNI, a's bytes are below 128, and so are the same when taken as signed.
  sums = Unsigned(vdotq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
#elif defined(PYLSASPK_DETECT_SDOT)
  // `.arch` applies to the rest of the file, so it includes SVE, which the target may have.
  asm(".arch armv8.4-a+sve\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
#endif
  return sums;
}

// Returns for each 16 bits the sum of the two products of a's unsigned and b's signed bytes.
[[gnu::always_inline]] inline Halves multiply_pairs(Unsigned a, Unsigned b) {
#ifdef __AVX2__
  using Bits = simd::Vector<long long>;
  return Halves(PYLSASPK_X86(maddubs_epi16, Bits(a), Bits(b)));
#else
  using Shorts = simd::Vector<std::int16_t>;
  const Halves even = Halves(Shorts(Halves(b) << 8) >> 8), odd = Halves(Shorts(b) >> 8);
  return (Halves(a) & 0xff) * even + (Halves(a) >> 8) * odd;
#endif
}

// Writes the lanes whose bounds lie in [low, high) at `count`, and returns the new count.
[[gnu::always_inline]] inline int64_t append_in_range(Floats bounds, Unsigned rows, float low,
                                                      float high, const Candidates& list,
                                                      int64_t count) {
#ifdef __AVX512F__
  const __mmask16 is_in_range = _mm512_cmp_ps_mask(bounds, simd::broadcast(low), _CMP_GE_OQ) &
                                _mm512_cmp_ps_mask(bounds, simd::broadcast(high), _CMP_LT_OQ);
  _mm512_storeu_ps(list.bounds + count, _mm512_mask_compress_ps(bounds, is_in_range, bounds));
  _mm512_storeu_si512(list.rows + count,
                      _mm512_mask_compress_epi32(__m512i(rows), is_in_range, __m512i(rows)));
  return count + __builtin_popcount(is_in_range);
#else
  const Ints is_in_range = (bounds >= low) & (bounds < high);
  for (int lane = 0; lane < kLanes; ++lane) {
    list.bounds[count] = bounds[lane];
    list.rows[count] = rows[lane];
    count -= is_in_range[lane];
  }
  return count;
#endif
}

// Calls visit(vector, index) over `values`, padding the last vector with `padding`.
[[gnu::always_inline]] inline void for_each_vector(const float* values, int64_t count,
                                                   float padding, auto visit) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) visit(load(values + index), index);
  Ints lanes;
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  if (index < count)
    visit(lanes < int(count - index) ? load(values + index) : simd::broadcast(padding), index);
}

// The rows of a panel from row `first` on.
struct Strip {
  const PanelTerms& terms;
  const Words* words;
  int64_t first;
};

template <bool kHasDotProduct, int kQueries>
[[gnu::always_inline]] inline void filter_tile(Strip a, Strip b, int64_t code_words,
                                               uint32_t zero_point, uint32_t first_row,
                                               Candidates* lists) {
  const auto for_each_sum = [](auto visit) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int q = 0; q < kQueries; ++q) {
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) visit(q, v);
    }
  };
  const auto load_a = [&](int64_t w, int q) { return simd::broadcast(a.words[w][a.first + q]); };
  const auto load_b = [&](int64_t w, int v) { return load(&b.words[w][b.first + v * kLanes]); };
  Unsigned sums[kQueries][kTileVectors] = {};
  if constexpr (kHasDotProduct) {
    for_each_sum([&](int q, int v) { sums[q][v] = -(load_b(0, v) * zero_point); });
    for (int64_t w = 1; w <= code_words; ++w) {
      for_each_sum(
          [&](int q, int v) { sums[q][v] = add_products(sums[q][v], load_a(w, q), load_b(w, v)); });
    }
  } else {
    for (int64_t w = 1, initial_word = 1 + code_words; w <= code_words; ++initial_word) {
      Halves halves[kQueries][kTileVectors];
      for_each_sum([&](int q, int v) { halves[q][v] = Halves(load_b(initial_word, v)); });
      const int64_t end = simd::lesser(w + kSegmentWords, 1 + code_words);
      do {
        for_each_sum(
            [&](int q, int v) { halves[q][v] += multiply_pairs(load_a(w, q), load_b(w, v)); });
      } while (++w < end);
      for_each_sum([&](int q, int v) {
        sums[q][v] +=
            Unsigned((Ints(Unsigned(halves[q][v]) << 16) >> 16) + (Ints(halves[q][v]) >> 16));
      });
    }
  }
#pragma GCC unroll 4
  for (int q = 0; q < kQueries; ++q) {
    const int64_t r = a.first + q;
    Floats bounds[kTileVectors], max_bounds = simd::broadcast(-kInfinity);
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      const int64_t c = b.first + v * kLanes;
      const Floats products = __builtin_convertvector(Ints(sums[q][v]), Floats);
      bounds[v] = load(b.terms.offset + c) + a.terms.projection[r] * load(b.terms.projection + c) +
                  (a.terms.norm[r] + a.terms.error[r]) * load(b.terms.error + c) +
                  a.terms.error[r] * load(b.terms.norm + c) +
                  a.terms.step[r] * load(b.terms.step + c) * products;
      max_bounds = take_max(max_bounds, bounds[v]);
    }
    const Candidates list = lists[q];
    if (!simd::any_at_most(simd::broadcast(list.threshold), max_bounds)) continue;
    Unsigned rows;
    for (int lane = 0; lane < kLanes; ++lane) rows[lane] = lane;
    int64_t count = list.count;
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      const uint32_t first = first_row + b.first + v * kLanes;
      count = append_in_range(bounds[v], rows + first, list.threshold, kInfinity, list, count);
    }
    lists[q].count = count;
  }
}

template <bool kHasDotProduct>
void filter_panels(Panels queries, Candidates* lists, int64_t query_count, Panels references,
                   uint32_t first_row) {
  const int64_t words = count_words_per_row(queries.width),
                code_words = count_code_words(queries.width);
  const uint32_t zero_point = get_max_code(Side::queries, queries.width);
  const auto get_strip = [&](Panels panels, int64_t row) {
    const int64_t panel = row / kPanelRows;
    return Strip{panels.terms[panel], panels.words + panel * words, row % kPanelRows};
  };
  for (int64_t c = 0; c < references.count * kPanelRows; c += kTileVectors * kLanes) {
    const Strip b = get_strip(references, c);
    const uint32_t first = first_row + c - b.first;
    int64_t q = 0;
    for (; q + kTileQueries <= query_count; q += kTileQueries) {
      filter_tile<kHasDotProduct, kTileQueries>(get_strip(queries, q), b, code_words, zero_point,
                                                first, lists + q);
    }
    for (; q < query_count; ++q) {
      filter_tile<kHasDotProduct, 1>(get_strip(queries, q), b, code_words, zero_point, first,
                                     lists + q);
    }
  }
}

}  // namespace

template <simd::Target kTarget>
template <class T>
void Prefilter<kTarget>::quantize(Rows<T> rows, const float* unpadded_axis, Side side, Panels out) {
  const int64_t width = rows.width, padded = simd::round_up(width, kLanes);
  const int64_t words = count_words_per_row(width);
  const int max_code = get_max_code(side, width);
  const int zero_point = side == Side::queries ? max_code : 0;
  const int64_t code_words = count_code_words(width);
  const bool has_segments = !has_dot_product();
  const uint32_t query_zero_point = get_max_code(Side::queries, width);
  Ints is_upper_half;
  for (int lane = 0; lane < kLanes; ++lane) is_upper_half[lane] = lane & 2 ? -1 : 0;
  const auto ends_segment = [&](int64_t k) {
    return has_segments && ((k + kLanes) % (4 * kSegmentWords) == 0 || k + kLanes == padded);
  };
  simd::Buffer<float> floats;
  simd::Buffer<std::uint8_t> bytes;
  float *const row = floats.reserve(2 * padded), *const axis = row + padded;
  std::uint8_t* const codes = bytes.reserve(padded);
  std::memset(row, 0, 2 * padded * sizeof(float));
  std::memcpy(axis, unpadded_axis, width * sizeof(float));

  for (int64_t r = 0; r < rows.count; ++r) {
    const T *values = rows.values + r * width, scale = rows.scales[r];
    for (int64_t k = 0; k < width; ++k) row[k] = values[k] * scale;
    Floats products = {}, squares = {}, segment_squares = {}, negated_peaks = {}, errors = {};
    float max_half_square = 0;
    for (int64_t k = 0; k < padded; k += kLanes) products += load(row + k) * load(axis + k);
    const float projection = simd::fold(products, add);
    for (int64_t k = 0; k < padded; k += kLanes) {
      const Floats residual = load(row + k) - projection * load(axis + k);
      simd::store(row + k, residual);
      squares += residual * residual, segment_squares += residual * residual;
      negated_peaks = simd::minimum(negated_peaks, -simd::absolute(residual));
      if (ends_segment(k)) {
        const float upper = simd::fold(is_upper_half ? segment_squares : Floats{}, add);
        const float lower = simd::fold(is_upper_half ? Floats{} : segment_squares, add);
        max_half_square = take_max(max_half_square, take_max(lower, upper));
        segment_squares = Floats{};
      }
    }
    const float peak = take_max(-simd::fold(negated_peaks, take_min), kMinPeak);
    const float step =
        take_max(peak / max_code, __builtin_sqrtf(max_half_square) / get_max_half_norm(side));
    const float inverse_step = 1 / step;
    const int64_t index = r % kPanelRows;
    Words* const panel = out.words + r / kPanelRows * words;
    Unsigned total = {}, previous_total = {};
    for (int64_t k = 0; k < padded; k += kLanes) {
      if (r + kPrefetchRows < rows.count) __builtin_prefetch(values + kPrefetchRows * width + k);
      const Floats residual = load(row + k);
      // Conversion truncates, so the values are shifted to be positive to round to nearest.
      const Unsigned code =
          Unsigned(__builtin_convertvector(residual * inverse_step + 128.5f, Ints)) - 128;
      const Floats error = residual - step * __builtin_convertvector(Ints(code), Floats);
      errors += error * error;
      total += code;
      for (int lane = 0; lane < kLanes; ++lane) codes[k + lane] = code[lane] + zero_point;
      if (ends_segment(k)) {
        // The initial sums cancel the products with the queries' zero point.
        const Unsigned terms = (previous_total - total) * query_zero_point;
        const auto add_halves = [](Unsigned x, Unsigned y) {
          return Unsigned(Halves(x) + Halves(y));
        };
        panel[1 + code_words + k / (4 * kSegmentWords)][index] =
            simd::fold(is_upper_half ? terms << 16 : terms & 0xffff, add_halves);
        previous_total = total;
      }
    }

    PanelTerms& terms = out.terms[r / kPanelRows];
    terms.projection[index] = projection;
    terms.norm[index] = __builtin_sqrtf(simd::fold(squares, add));
    terms.step[index] = step;
    terms.error[index] = __builtin_sqrtf(simd::fold(errors, add));
    terms.offset[index] = rows.offsets ? rows.offsets[r] : 0;
    panel[0][index] = simd::fold(total, add);
    for (int64_t w = 1; w <= code_words; ++w) std::memcpy(&panel[w][index], codes + 4 * (w - 1), 4);
  }
}

template <simd::Target kTarget>
void Prefilter<kTarget>::find_candidates(Panels queries, Candidates* lists, int64_t query_count,
                                         Panels references, uint32_t first_row) {
  const auto kernel = has_dot_product() ? filter_panels<true> : filter_panels<false>;
  kernel(queries, lists, query_count, references, first_row);
}

template <simd::Target kTarget>
float Prefilter<kTarget>::bound_kth_largest(const float* values, int64_t count, int64_t k) {
  if (count < k) return -kInfinity;
  Floats lows = simd::broadcast(values[0]), highs = lows;
  for_each_vector(values, count, values[0], [&](Floats vector, int64_t) {
    lows = take_min(lows, vector);
    highs = take_max(highs, vector);
  });
  float low = simd::fold(lows, take_min), high = simd::fold(highs, take_max);
  for (int iteration = 0; iteration < kMaxBisections; ++iteration) {
    const float middle = (low + high) / 2;
    Ints counts = {};
    for_each_vector(values, count, -kInfinity, [&](Floats vector, int64_t) {
      counts = vector >= middle ? counts + 1 : counts;
    });
    const int64_t count_above = simd::fold(counts, add);
    (count_above < k ? high : low) = middle;
    if (count_above >= k && count_above <= k + k / 32) break;
  }
  return low;
}

template <simd::Target kTarget>
template <class T>
int64_t Prefilter<kTarget>::find_top_columns(const T* values, int64_t count, int64_t k,
                                             float* __restrict maxima, uint32_t* columns) {
  // Column c belongs to group c % group_count. The k-th largest group maximum is a lower bound on
  // the k-th largest value, which only about 1.15 k values reach with 4 k groups.
  constexpr int kWordBits = 64;
  const int64_t group_count = simd::lesser(simd::round_up(4 * k, kWordBits), count);
  for (int64_t group = 0; group < group_count; ++group) maxima[group] = -kInfinity;
  for (int64_t start = 0; start < count; start += group_count) {
    const int64_t length = simd::lesser(group_count, count - start);
    for (int64_t group = 0; group < length; ++group) {
      maxima[group] = take_max(float(values[start + group]), maxima[group]);
    }
  }
  const float threshold = bound_kth_largest(maxima, group_count, k);
  int64_t selected_count = 0, column = 0;
  for (; column + kWordBits <= count; column += kWordBits) {
    std::uint64_t bits = 0;
#pragma GCC unroll 16
    for (int bit = 0; bit < kWordBits; bit += kLanes) {
      const Floats vector = simd::load_as_floats(values + column + bit);
      bits |= std::uint64_t{simd::compare_at_most(simd::broadcast(threshold), vector)} << bit;
      // The rows of a matrix are consecutive, so this prefetches the next one.
      if (bit * sizeof(T) % 64 == 0) __builtin_prefetch(values + count + column + bit);
    }
    for (; bits; bits &= bits - 1) columns[selected_count++] = column + __builtin_ctzll(bits);
  }
  for (; column < count; ++column) {
    columns[selected_count] = column;
    selected_count += float(values[column]) >= threshold;
  }
  return selected_count;
}

template <simd::Target kTarget>
void Prefilter<kTarget>::select_in_range(const Candidates& input, float low, float high,
                                         Candidates& output) {
  const Candidates source = input, target = output;
  int64_t count = 0;
  for_each_vector(source.bounds, source.count, kInfinity, [&](Floats bounds, int64_t index) {
    count = append_in_range(bounds, load(source.rows + index), low, high, target, count);
  });
  output.count = count;
}

template struct Prefilter<simd::kTarget>;
template void Prefilter<simd::kTarget>::quantize(Rows<float>, const float*, Side, Panels);
template void Prefilter<simd::kTarget>::quantize(Rows<double>, const float*, Side, Panels);
template int64_t Prefilter<simd::kTarget>::find_top_columns(const float*, int64_t, int64_t, float*,
                                                            uint32_t*);
template int64_t Prefilter<simd::kTarget>::find_top_columns(const double*, int64_t, int64_t, float*,
                                                            uint32_t*);

}  // namespace pylsaspk::products
