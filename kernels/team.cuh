// The threads that solve one matching together, and how they share out its columns.
//
// With EACH > 0 the team is a block of one warp, and a lane keeps EACH columns in registers. With
// EACH == 0 it is a block of several warps, and the columns, of any number, are in memory.

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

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

template <int EACH>
struct Team {
    int turn = 0;

    __device__ __forceinline__ int rank() const { return threadIdx.x; }
    __device__ __forceinline__ int size() const { return EACH ? WARP : blockDim.x; }
    __device__ __forceinline__ void sync() const { EACH ? __syncwarp() : __syncthreads(); }

    // The least value in the team, for every thread. A block uses the first 2 * WARP words of shared
    // memory. Its calls alternate between their halves, so one barrier each is enough.
    __device__ __forceinline__ i64 least(i64 value) {
        value = warp_min(value);
        if (EACH) return value;
        i64* slots = shared_memory + (turn ^= WARP);
        if (rank() % WARP == 0) slots[rank() / WARP] = value;
        __syncthreads();
        return warp_min(slots[rank() % (size() / WARP)]);
    }

    // Calls visit(c, j) for the thread's c-th column, j. In a warp, j may be past the last column.
    template <class Visit>
    __device__ __forceinline__ void own_columns(int count, Visit visit) const {
        if constexpr (EACH > 0) {
#pragma unroll
            for (int c = 0; c < EACH; ++c) visit(c, c * WARP + rank());
        } else {
            for (int j = rank(); j < count; j += size()) visit(0, j);
        }
    }
};

// A value for each of a thread's own columns.
template <int EACH, class T>
struct Own {
    T values[EACH];
    __device__ __forceinline__ Own(T*) {}
    __device__ __forceinline__ T& operator()(int c, int) { return values[c]; }
};

template <class T>
struct Own<0, T> {
    T* values;
    __device__ __forceinline__ Own(T* memory) : values(memory) {}
    __device__ __forceinline__ T& operator()(int, int j) { return values[j]; }
};
