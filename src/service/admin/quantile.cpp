#include "service/admin/quantile.h"

#include <cmath>
#include <numeric>

namespace stockade::service {

uint64_t count_of(const base::Histogram::Snapshot& latencies) {
  return std::reduce(latencies.counts.begin(), latencies.counts.end());
}

double quantile_of(const base::Histogram::Snapshot& latencies, double fraction) {
  double rank = fraction * static_cast<double>(count_of(latencies));
  if (rank == 0) return NAN;
  double lower = 0;
  for (size_t i = 0; i < base::Histogram::upper_bounds.size(); ++i) {
    const double upper = base::to_seconds(base::Histogram::upper_bounds[i]);
    const auto count = static_cast<double>(latencies.counts[i]);
    if (rank <= count) return lower + (upper - lower) * rank / count;
    rank -= count;
    lower = upper;
  }
  return lower;
}

}  // namespace stockade::service
