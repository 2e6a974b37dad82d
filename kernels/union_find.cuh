// Disjoint sets that many threads join at once. A set's root is its lowest member.
//
// A parent is always a lower member of the same set, so a stale read is a longer way to the same
// root. A root changes only by compare-and-swap, and a member that is no root never becomes one,
// so shortening a path cannot undo a union. The final sets do not depend on the threads' order.
#pragma once
#include "common.cuh"

// The member that was the root at some time during the call.
__device__ inline i32 find_root(volatile i32* parents, i32 member) {
  for (i32 above = parents[member]; above != member; above = parents[member]) {
    const i32 next = parents[above];
    if (next != above) parents[member] = next;
    member = next;
  }
  return member;
}

// Joins two members' sets, and returns a recent root. Each retry starts from a lower member.
__device__ inline i32 unite(i32* parents, i32 first, i32 second) {
  while (true) {
    first = find_root(parents, first);
    second = find_root(parents, second);
    const i32 low = lesser(first, second), high = greater(first, second);
    if (low == high) return low;
    first = atomicCAS(parents + high, high, low);
    if (first == high) return low;
    second = low;
  }
}
