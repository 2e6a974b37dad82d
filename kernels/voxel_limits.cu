// The voxels and points that a grid and the caps keep, from the keys of `pack_voxels` and their
// stable order. A point outside the grid has the highest key.
#include "lattice.cuh"

// A tally counts kept points in its low half, and kept voxels in its high half.
constexpr i64 ONE_VOXEL = 1LL << 32;

template <class Key>
struct Sorted {
  const Key* keys;
  const i64* order;

  __device__ Key at(i64 position) const { return keys[order[position]]; }

  // As `lower_bound`.
  __device__ i64 find(i64 begin, i64 end, Key key) const {
    while (begin < end) {
      const i64 middle = begin + (end - begin) / 2;
      if (at(middle) < key) begin = middle + 1;
      else end = middle;
    }
    return begin;
  }
};

__device__ inline i64 sum_before(const i64* sums, i64 position) {
  return position ? sums[position - 1] : 0;
}

// A thread owns one position of `order`, and its point's entry: 1 if it is a voxel's first, else 0.
template <class Key>
__global__ void mark_first_points(const Key* __restrict__ keys, const i64* __restrict__ order,
                                  i64 total, i64* __restrict__ is_first) {
  const i64 position = thread_index();
  if (position >= total) return;
  const Sorted<Key> sorted{keys, order};
  const Key key = sorted.at(position);
  const bool starts = position == 0 || sorted.at(position - 1) != key;
  is_first[order[position]] = starts && key != Limits<Key>::highest();
}

// A thread owns one position and its tally. `firsts` has the running sums of `is_first`, or is null
// where voxels have no cap.
template <class Key>
__global__ void tally_kept(const Key* __restrict__ keys, const i64* __restrict__ order, i64 total,
                           const i64* __restrict__ row_splits, i64 num_clouds,
                           const i64* __restrict__ firsts, i64 max_points, i64 max_voxels,
                           i64* __restrict__ tallies) {
  const i64 position = thread_index();
  if (position >= total) return;
  const Sorted<Key> sorted{keys, order};
  const Key key = sorted.at(position);
  const i64 start = sorted.find(greater(position - max_points, i64(0)), position, key);
  bool is_kept = key != Limits<Key>::highest() && position - start < max_points;
  if (is_kept && firsts) {
    const i64 first = order[start], cloud = row_of_index(row_splits, num_clouds, first);
    is_kept = firsts[first] - sum_before(firsts, row_splits[cloud]) <= max_voxels;
  }
  tallies[position] = is_kept ? 1 + (position == start ? ONE_VOXEL : 0) : 0;
}

// A thread owns one position and what it adds to the result, and one entry of `cloud_splits`.
// `sums` has the running sums of the tallies.
template <class Real, class Key>
__global__ void list_kept(LATTICE_PARAMETERS, const Key* __restrict__ keys,
                          const i64* __restrict__ order, const i64* __restrict__ sums,
                          u64 keys_per_cloud, i64* __restrict__ indices,
                          i64* __restrict__ voxel_splits, i64* __restrict__ cloud_splits,
                          i64* __restrict__ coords) {
  const i64 position = thread_index();
  if (position <= num_clouds) {
    const Key first_key = Key(u64(position) * keys_per_cloud);
    const i64 before = sum_before(sums, Sorted<Key>{keys, order}.find(0, num_points, first_key));
    cloud_splits[position] = before / ONE_VOXEL;
    if (position == num_clouds) voxel_splits[before / ONE_VOXEL] = before % ONE_VOXEL;
  }
  if (position >= num_points) return;
  const i64 before = sum_before(sums, position), tally = sums[position] - before;
  if (tally) indices[before % ONE_VOXEL] = order[position];
  if (tally < ONE_VOXEL) return;
  const i64 row = before / ONE_VOXEL;
  const Voxel voxel = LATTICE.voxel_of(order[position]);
  voxel_splits[row] = before % ONE_VOXEL;
  for (int axis = 0; axis < 3; ++axis) coords[3 * row + axis] = voxel.coords[axis];
}
