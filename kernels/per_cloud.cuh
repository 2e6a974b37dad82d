// A parameter with one value for each cloud, or one for all, which then costs no copy to the GPU.
#pragma once
#include "common.cuh"

// From the two arguments that `per_cloud` of per_cloud.py gives.
template <class T>
__device__ inline T of_cloud(const T* each, T all, i64 cloud) {
  return each ? each[cloud] : all;
}
