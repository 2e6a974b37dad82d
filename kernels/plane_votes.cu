// Votes for planes, as protocol/plane_votes.py states them.
#include "common.cuh"

// One thread owns one trial for a run of points, which may cross clouds. A warp's lanes read the
// same point. `votes` starts at zero.
__global__ void count_votes(const double* __restrict__ points, const i64* __restrict__ row_splits,
                            const double* __restrict__ planes, i64 num_points, i64 num_clouds,
                            i64 num_trials, i64 run, double threshold, u64* votes) {
  const i64 trial = thread_index() % num_trials, num_planes = num_clouds * num_trials;
  i64 row = thread_index() / num_trials * run;
  const i64 end = lesser(row + run, num_points);
  while (row < end) {
    const i64 cloud = row_of_index(row_splits, num_clouds, row), slot = cloud * num_trials + trial;
    const double a = planes[slot], b = planes[num_planes + slot];
    const double c = planes[2 * num_planes + slot], d = planes[3 * num_planes + slot];
    u32 count = 0;
    for (const i64 stop = lesser(end, row_splits[cloud + 1]); row < stop; ++row) {
      const double* point = points + 3 * row;
      count += fabs(a * point[0] + b * point[1] + c * point[2] + d) <= threshold;
    }
    if (count) atomicAdd(votes + slot, u64(count));
  }
}
