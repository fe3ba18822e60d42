// Joined in front of every kernel file. NVRTC has no standard headers.

typedef long long i64;
typedef unsigned long long u64;

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

// A kernel's only shared memory, sized at launch.
extern __shared__ i64 shared_memory[];

// Which trees of a pair have a split.
constexpr int IN_FIRST = 1, IN_SECOND = 2, IN_BOTH = 3;

__device__ __forceinline__ int bit_length(u64 value) { return 64 - __clzll(value); }

// The least value in the warp, for every lane.
__device__ __forceinline__ i64 warp_min(i64 value) {
#if __CUDA_ARCH__ >= 800
    // The hardware reduces 32 bits: first the high halves, then the low halves of those that tie.
    const int high = int(value >> 32);
    const int least_high = __reduce_min_sync(ALL_LANES, high);
    const unsigned least_low =
        __reduce_min_sync(ALL_LANES, high == least_high ? unsigned(value) : ALL_LANES);
    return i64(u64(unsigned(least_high)) << 32 | least_low);
#else
#pragma unroll
    for (int step = WARP / 2; step; step /= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
#endif
}
