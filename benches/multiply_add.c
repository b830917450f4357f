// Measures the peak throughput of one core: independent multiply-adds on the widest vectors.
#ifdef __AVX512F__
#define LANES 8
#elif defined(__AVX__)
#define LANES 4
#else
#define LANES 2
#endif
#define CHAINS 12

typedef double Vector __attribute__((vector_size(LANES * sizeof(double))));

// Performs about `count` multiply-adds of doubles.
double multiply_add(long count, double factor) {
  Vector sums[CHAINS], total = {0};
  for (int k = 0; k < CHAINS; ++k) sums[k] = total + (double)k;
  for (long index = 0; index < count; index += CHAINS * LANES) {
#pragma GCC unroll 16
    for (int k = 0; k < CHAINS; ++k) sums[k] = sums[k] * factor + factor;
  }
  for (int k = 0; k < CHAINS; ++k) total += sums[k];
  double sum = 0;
  for (int lane = 0; lane < LANES; ++lane) sum += total[lane];
  return sum;
}
