// The member of each group with the least score, and of several, the lowest.
//
// A thread owns one member. `best` is (2, groups), and starts at the highest u64. A first launch
// lowers its first row to the scores, and a second its second row to the members that have them.
#include "priorities.cuh"

template <class Score>
__device__ inline void pick(const i64* members, const i64* group_splits, i64 num_groups,
                            bool has_scores, u64* best, Score score) {
  const i64 position = thread_index();
  if (position >= group_splits[num_groups]) return;
  const i64 group = row_of_index(group_splits, num_groups, position), member = members[position];
  const u64 own = score(member, group);
  if (!has_scores) atomicMin(best + group, own);
  else if (own == best[group]) atomicMin(best + num_groups + group, u64(member));
}

template <class Real>
__global__ void pick_nearest(const Real* __restrict__ points, const Real* __restrict__ means,
                             const i64* __restrict__ members, const i64* __restrict__ group_splits,
                             i64 num_groups, bool has_scores, u64* best) {
  pick(members, group_splits, num_groups, has_scores, best, [&](i64 point, i64 group) {
    const Real *at = points + 3 * point, *mean = means + 3 * group;
    const Real dx = at[0] - mean[0], dy = at[1] - mean[1], dz = at[2] - mean[2];
    // Doubles that are not negative have the order of their bits.
    return u64(__double_as_longlong(double((dx * dx + dy * dy) + dz * dz)));
  });
}

__global__ void pick_random(const i64* __restrict__ row_splits, i64 num_clouds, u64 seed,
                            const i64* __restrict__ members, const i64* __restrict__ group_splits,
                            i64 num_groups, bool has_scores, u64* best) {
  pick(members, group_splits, num_groups, has_scores, best, [&](i64 point, i64) {
    return ~default_priority(point - row_splits[row_of_index(row_splits, num_clouds, point)], seed);
  });
}
