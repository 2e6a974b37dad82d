// A warp walks the tree of kdtree.cuh for one oriented box.
#pragma once
#include "box.cuh"

// The warps that share a box take turns at the nodes of this level, of 1,024 points each.
constexpr int SHARED_LEVEL = 1;
static_assert(SHARED_LEVEL <= LAST_LEVEL_ALWAYS_SHOWN, "or a whole crew would enter one node");

// One warp's part in the search of one box.
template <class Real>
struct Search {
  Box<Real> box;
  i32 member, crew;     // This is warp `member` of `crew`.
  i32 bound = I32_MAX;  // Points with a higher index are passed over.
};

template <bool SKIP_COVERED, class Real, class Visit>
struct BoxCollector {
  const Search<Real>& search;
  Visit visit;
  i32 skipped = 0;
  bool goes_on = true;

  // The ticket is the ballot of the nodes still to enter.
  __device__ u32 admit(const Node<Real>& node) {
    const bool is_mine = node.level < SHARED_LEVEL || node.number % search.crew == search.member;
    Overlap overlap = Overlap::NONE;
    if (node.present() && (is_mine || node.level > SHARED_LEVEL)) {
      overlap = search.box.overlap(node);
      if (node.lowest_index() > search.bound) overlap = Overlap::NONE;
    }
    if (SKIP_COVERED && overlap == Overlap::ALL) {
      if (is_mine) skipped += node.share();
      overlap = Overlap::NONE;
    }
    return warp_ballot(overlap != Overlap::NONE);
  }

  __device__ int next(u32& pending, const Node<Real>&) const {
    const int lane = goes_on ? first_lane(pending) : -1;
    pending &= pending - 1;
    return lane;
  }

  __device__ void offer(const Member<Real>& point) {
    i32 index = 0;
    bool inside = false;
    if (point.present()) {
      index = point.index();
      inside = search.box.holds([&](int axis) { return point.at(axis); }) && index <= search.bound;
    }
    goes_on = visit(warp_ballot(inside), index);
  }
};

// Calls visit(ballot, index) for leaves until it returns false: the lanes in `ballot` hold an
// `index` that is in the box. With SKIP_COVERED, nodes that the box covers are not entered, and the
// result is this lane's share of their points.
template <bool SKIP_COVERED, class Real, class Visit>
__device__ __forceinline__ i32 walk_box(const Tree<Real>& tree, Span cloud,
                                        const Search<Real>& search, Visit visit) {
  BoxCollector<SKIP_COVERED, Real, Visit> collector{search, visit};
  walk_tree(tree, cloud, collector);
  return collector.skipped;
}
