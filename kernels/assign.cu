// Solves the matchings of a tile whose sizes fall in one bin, (smallest, capacity].
//
// Teams stay resident and draw chunks of pairs from a counter. For each pair a team lists the
// splits that are left, gathers their scores from the tile's table, and solves. A warp keeps all of
// that in shared memory. A block keeps its scores in `scratch`, and its vectors too unless they fit.

struct Tile {
    const i64* table;
    int pitch;
    // Pruned pairs each have a table of their own, pitch x pitch, with these rows and columns in use.
    const int* extents;
    // Otherwise the pairs share one. See pair_off.cu.
    const i64* starts;
    const int* members;
    const u64* presence;
    int n_common, n_rows, n_columns;
};

// Lists, times `scale`, the splits of one tree that the other lacks. A whole warp calls it.
__device__ __forceinline__ int list_unshared(const Tile& tile, int tree, int other, i64 scale,
                                             i64* list, bool writes) {
    const int lane = threadIdx.x % WARP;
    const i64 trees = tile.n_rows + tile.n_columns, end = tile.starts[tree + 1];
    int count = 0;
    for (i64 place = tile.starts[tree]; place < end; place += WARP) {
        const int split = place + lane < end ? tile.members[place + lane] : -1;
        const bool left = split >= tile.n_common ||
                          (split >= 0 && !(tile.presence[split / 64 * trees + other] >> split % 64 & 1));
        const unsigned lanes = __ballot_sync(ALL_LANES, left);
        if (left && writes) list[count + __popc(lanes & ((1u << lane) - 1))] = split * scale;
        count += __popc(lanes);
    }
    return count;
}

// Fills a problem with a pair's scores, and returns the highest that this thread saw.
template <int EACH>
__device__ __forceinline__ i64 gather(Team<EACH>& team, const Tile& tile, int pair, Problem& p) {
    i64 *row_places = p.profit, *column_places = p.price;
    int height, width;
    if (tile.extents) {
        height = tile.extents[2 * pair], width = tile.extents[2 * pair + 1];
        for (int i = team.rank(); i < max(height, width); i += team.size())
            row_places[i] = (i64(pair) * tile.pitch + i) * tile.pitch, column_places[i] = i;
    } else {
        const int a = pair / tile.n_columns, b = tile.n_rows + pair % tile.n_columns;
        height = list_unshared(tile, a, b, tile.pitch, row_places, team.rank() < WARP);
        width = list_unshared(tile, b, a, 1, column_places, team.rank() < WARP);
    }
    if (height > width) {
        row_places = p.price, column_places = p.profit;
        const int longer = height;
        height = width, width = longer;
    }
    // A problem that is nearly square is padded with rows of zeros.
    p.n_rows = 5 * height >= 4 * width ? width : height;
    p.n_columns = width;
    p.low = bit_length(width - 1) + 1;
    team.sync();

    i64 highest = 0;
    team.own_columns(width, [&](int, int j) {
        if (j >= width) return;
        const i64* __restrict__ source = tile.table + column_places[j];
        // The loads of a batch are all in flight before the first store.
        constexpr int BATCH = 8;
        for (int top = 0; top < p.n_rows; top += BATCH) {
            i64 scores[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i)
                scores[i] = top + i < height ? __ldg(source + row_places[top + i]) << p.low : 0;
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                if (top + i < p.n_rows) p.row<EACH>(top + i)[j] = scores[i];
                highest = max(highest, scores[i]);
            }
        }
    });
    team.sync();
    return highest;
}

template <int EACH>
__device__ __forceinline__ void assign(const Tile& tile, const int* sizes, int n_pairs, int smallest,
                                       int capacity, int chunk, int* counter, i64* scratch,
                                       int vectors_fit, i64* matched) {
    Team<EACH> team;
    i64 *vectors = shared_memory, *scores = shared_memory + 4 * capacity;
    if (!EACH) {
        scores = scratch + i64(blockIdx.x) * (capacity + 6) * capacity;
        vectors = vectors_fit ? shared_memory + 2 * WARP : scores + i64(capacity) * capacity;
    }
    Problem problem(vectors, capacity, scores);
    for (;;) {
        const int first = int(team.least(team.rank() ? CLOSED : i64(atomicAdd(counter, chunk))));
        if (first >= n_pairs) return;
        const int lane = team.rank() % WARP;
        const int size = lane < chunk && first + lane < n_pairs ? sizes[first + lane] : 0;
        unsigned pairs = __ballot_sync(ALL_LANES, size > smallest && size <= capacity);
        for (; pairs; pairs &= pairs - 1) {
            const int pair = first + __ffs(pairs) - 1;
            const i64 highest = gather(team, tile, pair, problem);
            solve(team, problem, highest, matched + pair);
        }
    }
}

#define ASSIGN_KERNEL(NAME, EACH, THREADS)                                                        \
    extern "C" __global__ void __launch_bounds__(THREADS) NAME(                                   \
        const i64* table, int pitch, const int* extents, const i64* starts, const int* members,   \
        const u64* presence, int n_common, int n_rows, int n_columns, const int* sizes,           \
        int smallest, int capacity, int chunk, int* counter, i64* scratch, int vectors_fit,       \
        i64* matched) {                                                                           \
        const Tile tile{table, pitch, extents, starts, members, presence, n_common, n_rows,       \
                        n_columns};                                                               \
        assign<EACH>(tile, sizes, n_rows * n_columns, smallest, capacity, chunk, counter,         \
                     scratch, vectors_fit, matched);                                              \
    }

ASSIGN_KERNEL(assign_warp1, 1, WARP)
ASSIGN_KERNEL(assign_warp2, 2, WARP)
ASSIGN_KERNEL(assign_warp3, 3, WARP)
ASSIGN_KERNEL(assign_warp4, 4, WARP)
ASSIGN_KERNEL(assign_block, 0, 512)
