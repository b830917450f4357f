#include "sparse/damping.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace pylsaspk::sparse {
namespace {

// If a smaller fraction of a vector's energy remains, the remainder is rounding error.
constexpr double kMinEnergyFraction = 1e-5;

struct Term {
  std::uint32_t column;
  float value;
};

double compute_energy(const float* first, const float* last) {
  double sum = 0;
  for (; first != last; ++first) sum += double{*first} * *first;
  return sum;
}

// Sums rows in a table that has one slot per vocabulary term, followed by a hash table.
class RowAccumulator {
 public:
  explicit RowAccumulator(const Damping& damping) : damping_(damping) {}

  void sum_rows(Rows rows, std::int64_t first, std::int64_t last, std::span<const double> energies,
                std::vector<Term>& terms) {
    const std::size_t vocabulary_size = damping_.terms,
                      count = rows.offsets[last] - rows.offsets[first];
    const std::size_t mask = std::bit_ceil(count + count / 4 + 1) - 1;
    slots_.resize(std::max(slots_.size(), vocabulary_size + mask + 1));
    for (std::int64_t row = first; row < last; ++row) {
      const std::int64_t begin = rows.offsets[row], end = rows.offsets[row + 1];
      const double scale =
          std::sqrt(energies[row] / compute_energy(rows.values + begin, rows.values + end));
      for (std::int64_t k = begin; k < end; ++k) {
        if (rows.values[k] == 0) continue;
        const std::uint32_t column = rows.columns[k];
        std::size_t index =
            std::min<std::size_t>(column - kFirstTerm, vocabulary_size + (column & mask));
        while (slots_[index].rows != 0 && slots_[index].column != column) {
          index = vocabulary_size + ((index - vocabulary_size + 1) & mask);
        }
        slots_[index] = {slots_[index].sum + scale * rows.values[k], column,
                         slots_[index].rows + 1};
      }
    }
    terms.resize(count + 1);
    Term* next = terms.data();
    for (std::size_t index = 0; index <= vocabulary_size + mask; ++index) {
      const Slot slot = std::exchange(slots_[index], {});
      const float weights[] = {damping_.singleton_weights[std::min(index, vocabulary_size)], 1};
      *next = {slot.column, static_cast<float>(slot.sum * weights[slot.rows > 1])};
      next += slot.rows != 0;
    }
    terms.resize(next - terms.data());
  }

 private:
  struct Slot {
    double sum = 0;
    std::uint32_t column = 0;
    std::uint32_t rows = 0;
  };

  const Damping& damping_;
  std::vector<Slot> slots_;
};

// Appends either the in-vocabulary or the out-of-vocabulary terms, without branching on the data.
void append_terms(std::span<const Term> terms, std::size_t vocabulary_size, bool in_vocabulary,
                  DampedRows& out) {
  std::size_t index = out.columns.size();
  out.columns.resize(index + terms.size());
  out.values.resize(index + terms.size());
  for (const Term term : terms) {
    out.columns[index] = term.column;
    out.values[index] = term.value;
    index += (term.column - kFirstTerm < vocabulary_size) == in_vocabulary;
  }
  out.columns.resize(index);
  out.values.resize(index);
}

void add_row(std::span<const Term> terms, const Damping& damping, bool is_model, DampedRows& out) {
  const std::size_t start = out.columns.size(), first_term = start + damping.count;
  for (std::uint32_t column = 0; column < damping.count; ++column) out.columns.push_back(column);
  out.values.resize(first_term);
  append_terms(terms, damping.terms, true, out);
  std::vector<float> projections(damping.count);
  for (std::size_t k = first_term; k < out.columns.size(); ++k) {
    const float* const direction =
        damping.directions + (out.columns[k] - kFirstTerm) * projections.size();
    const float value = out.values[k];
    for (std::size_t d = 0; d < projections.size(); ++d) projections[d] += value * direction[d];
  }
  append_terms(terms, damping.terms, false, out);

  float* const values = out.values.data();
  const double total_energy = compute_energy(values + first_term, values + out.values.size());
  const float* restore_weights =
      damping.restore_weights + out.scales.size() * (damping.count - damping.damped_count);
  double remaining_energy = total_energy;
  for (std::size_t d = 0; d < projections.size(); ++d) {
    const bool is_damped = d < damping.damped_count;
    const float value = is_damped ? projections[d] : *restore_weights++ * projections[d];
    remaining_energy += (is_damped ? -1.0 : 1.0) * value * value;
    values[start + d] = is_damped && is_model ? -value : value;
  }
  const float scale =
      remaining_energy > kMinEnergyFraction * total_energy ? 1 / std::sqrt(remaining_energy) : 0;
  for (std::size_t k = start; k < out.values.size(); ++k) values[k] *= scale;
  out.scales.push_back(scale);
  out.offsets.push_back(std::ssize(out.values));
}

}  // namespace

DampedRows damp_rows(Rows rows, std::span<const std::int64_t> groups,
                     std::span<const double> energies, const Damping& damping) {
  DampedRows out;
  RowAccumulator accumulator(damping);
  std::vector<Term> terms;
  const bool are_models = !damping.singleton_weights.empty();
  for (std::size_t group = 0; group + 1 < groups.size(); ++group) {
    const std::int64_t first = groups[group], last = groups[group + 1];
    if (are_models) {
      accumulator.sum_rows(rows, first, last, energies, terms);
    } else {
      terms.clear();
      for (std::int64_t k = rows.offsets[first]; k < rows.offsets[last]; ++k) {
        terms.push_back({rows.columns[k], rows.values[k]});
      }
    }
    add_row(terms, damping, are_models, out);
  }
  return out;
}

}  // namespace pylsaspk::sparse
