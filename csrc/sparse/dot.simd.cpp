// Rows of `a` are scattered into a table, one at a time or a group at once, and the terms of a row
// of `b` are looked up in it. Each pair has its own lane, and float products are exact in double
// precision, so neither the table's width nor the instruction set affects rounding.
#include "sparse/dot.hpp"

#include "simd/buffer.hpp"

namespace pylsaspk::sparse {
namespace {

using simd::Buffer;
using std::int64_t;
using std::uint32_t;

struct Row {
  Row() = default;
  Row(Rows rows, int64_t row)
      : columns(rows.columns + rows.offsets[row]),
        values(rows.values + rows.offsets[row]),
        size(rows.offsets[row + 1] - rows.offsets[row]) {
    // A branchless binary search, which stays in bounds even if the columns are misordered.
    for (int64_t count = size; count > 0; count /= 2) {
      direct_count += columns[direct_count + count / 2] < kDirectColumns ? count - count / 2 : 0;
    }
  }

  const uint32_t* columns = nullptr;
  const float* values = nullptr;
  int64_t size = 0;
  int64_t direct_count = 0;  // The number of columns below kDirectColumns.
};

// A dense (kDirectColumns, kWidth) table of the direct terms of kWidth rows.
template <int kWidth>
class DirectTerms {
 public:
  void load(const Row* rows) {
    if (!cleared_) std::memset(table_.reserve(kDirectColumns), 0, kDirectColumns * sizeof(Values));
    cleared_ = true;
    write(rows, true);
  }

  void unload(const Row* rows) { write(rows, false); }

  void add_products(const Row& row_b, double* products) const {
    const Values* table = table_.data();
    const auto add = [&](int64_t k, double* sums) {
      const float* values = table[row_b.columns[k] % kDirectColumns];
      const double value = row_b.values[k];
#pragma GCC unroll 1  // GCC vectorizes the loop, but not its unrolled form.
      for (int lane = 0; lane < kWidth; ++lane) sums[lane] += values[lane] * value;
    };
    double sums[4][kWidth] = {};  // Four partial sums hide the latency of addition.
    int64_t k = 0;
    for (; k + 4 <= row_b.direct_count; k += 4) {
      for (int part = 0; part < 4; ++part) add(k + part, sums[part]);
    }
    for (; k < row_b.direct_count; ++k) add(k, sums[0]);
    for (int lane = 0; lane < kWidth; ++lane) {
      products[lane] += (sums[0][lane] + sums[1][lane]) + (sums[2][lane] + sums[3][lane]);
    }
  }

 private:
  using Values = float[kWidth];

  void write(const Row* rows, bool present) {
    Values* table = table_.data();
    for (int lane = 0; lane < kWidth; ++lane) {
      const Row row = rows[lane];
      for (int64_t k = 0; k < row.direct_count; ++k) {
        table[row.columns[k] % kDirectColumns][lane] = present ? row.values[k] : 0;
      }
    }
  }

  Buffer<Values> table_;
  bool cleared_ = false;  // Cleared on first use, to keep small calls fast.
};

// A chained hash table of the hashed terms of several rows.
class HashedTerms {
 public:
  void load(const Row* rows, int width) {
    int64_t count = 0;
    for (int lane = 0; lane < width; ++lane) count += rows[lane].size - rows[lane].direct_count;
    int64_t size = 1;
    while (size < count) size *= 2;
    const uint32_t mask = mask_ = size - 1;
    Bucket* buckets = buckets_.reserve(size);
    std::memset(buckets, 0, size * sizeof(Bucket));
    Term* terms = terms_.reserve(count + 1);
    uint32_t last = 0;  // Term 0 ends a chain.
    for (int lane = 0; lane < width; ++lane) {
      const Row row = rows[lane];
      for (int64_t k = row.direct_count; k < row.size; ++k) {
        const uint32_t hash = row.columns[k];
        Bucket& bucket = buckets[hash & mask];
        terms[++last] = {hash, row.values[k], lane, bucket.first};
        bucket = {bucket.filter | 1u << get_filter_bit(hash), last};
      }
    }
  }

  void add_products(const Row row_b, double* products) {
    // Most hashes match nothing, so a branchless filter pass removes them first.
    const Bucket* buckets = buckets_.data();
    int64_t* candidates = candidates_.reserve(row_b.size);
    int64_t count = 0;
    for (int64_t k = row_b.direct_count; k < row_b.size; ++k) {
      const uint32_t hash = row_b.columns[k];
      candidates[count] = k;
      count += buckets[hash & mask_].filter >> get_filter_bit(hash) & 1;
    }
    const Term* terms = terms_.data();
    for (int64_t n = 0; n < count; ++n) {
      const uint32_t hash = row_b.columns[candidates[n]];
      const double value = row_b.values[candidates[n]];
      for (uint32_t index = buckets[hash & mask_].first; index != 0; index = terms[index].next) {
        if (terms[index].hash == hash) products[terms[index].lane] += terms[index].value * value;
      }
    }
  }

 private:
  struct Bucket {
    uint32_t filter;  // A 32-bit Bloom filter of the hashes in the chain.
    uint32_t first;
  };

  struct Term {
    uint32_t hash;
    float value;
    int lane;
    uint32_t next;
  };

  static int get_filter_bit(uint32_t hash) { return hash >> 27; }

  uint32_t mask_ = 0;
  Buffer<Bucket> buckets_;
  Buffer<Term> terms_;
  Buffer<int64_t> candidates_;
};

// Computes the products of a group's trials, with kWidth of its rows in the table at a time.
template <int kWidth>
class Multiplier {
 public:
  void multiply(Rows a, Rows b, Trials group) {
    Row rows[kGroupRows];
    bool has_trials[kGroupRows / kWidth] = {};
    for (int64_t k = 0; k < group.count; ++k) {
      const int index = group.i[k] % kGroupRows;
      if (!rows[index].columns) rows[index] = Row(a, group.i[k]);
      has_trials[index / kWidth] = true;
    }
    for (int pass = 0; pass < kGroupRows / kWidth; ++pass) {
      if (!has_trials[pass]) continue;
      direct_.load(rows + pass * kWidth);
      hashed_.load(rows + pass * kWidth, kWidth);
      scan_trials(b, group, pass);
      direct_.unload(rows + pass * kWidth);
    }
  }

 private:
  void scan_trials(Rows b, Trials group, int pass) {
    double products[kWidth] = {};
    int64_t scanned_row = -1;
    for (int64_t k = 0; k < group.count; ++k) {
      if (group.i[k] % kGroupRows / kWidth != pass) continue;
      if (group.j[k] != scanned_row) {
        scanned_row = group.j[k];
        const Row row_b(b, scanned_row);
        std::memset(products, 0, sizeof products);
        hashed_.add_products(row_b, products);
        direct_.add_products(row_b, products);
      }
      group.products[k] = products[group.i[k] % kWidth];
    }
  }

  DirectTerms<kWidth> direct_;
  HashedTerms hashed_;
};

// Returns the run of trials from `start` on whose rows of `a` are in the same group.
Trials get_trial_group(Trials trials, int64_t start) {
  int64_t stop = start;
  while (stop < trials.count && trials.i[stop] / kGroupRows == trials.i[start] / kGroupRows) ++stop;
  return {trials.i + start, trials.j + start, trials.products + start, stop - start};
}

// A table of the whole group saves scans of `b`, but costs more per term and to clear.
bool is_group_table_cheaper(Rows a, Rows b, Trials group) {
  constexpr int64_t kGroupTableCostFactor = 3;
  int64_t row_table_cost = 0, group_table_cost = 0;
  bool loaded[kGroupRows] = {};
  for (int64_t k = 0; k < group.count; ++k) {
    const int64_t i = group.i[k], j = group.j[k];
    const int64_t load_cost = loaded[i % kGroupRows] ? 0 : a.offsets[i + 1] - a.offsets[i];
    const int64_t scan_cost = b.offsets[j + 1] - b.offsets[j];
    loaded[i % kGroupRows] = true;
    row_table_cost += load_cost + scan_cost;
    group_table_cost += load_cost + (k > 0 && j == group.j[k - 1] ? 0 : scan_cost);
  }
  return kGroupTableCostFactor * group_table_cost + kDirectColumns < row_table_cost;
}

}  // namespace

template <>
void dot_pairs<simd::kTarget>(Rows a, Rows b, Trials trials) {
  Multiplier<1> row_multiplier;
  Multiplier<kGroupRows> group_multiplier;
  for (int64_t start = 0; start < trials.count;) {
    const Trials group = get_trial_group(trials, start);
    if (is_group_table_cheaper(a, b, group)) {
      group_multiplier.multiply(a, b, group);
    } else {
      row_multiplier.multiply(a, b, group);
    }
    start += group.count;
  }
}

}  // namespace pylsaspk::sparse
