// Pairs off identical splits, in a tile whose trees all have the same leaves. A thread takes a pair.
//
// The splits that occur among both the rows and the columns come first in the tile's numbering.
// Bit s of a tree's presence bitset says whether it has split s; word w of tree t is at
// presence[w * trees + t]. Trees are numbered rows first.

extern "C" __global__ void pair_off(
    const u64* __restrict__ presence, int words, const i64* __restrict__ split_weights,
    const i64* __restrict__ starts, const i64* __restrict__ totals, i64 common, int n_rows,
    int n_columns, int diagonal, i64* __restrict__ weights, i64* __restrict__ matched,
    int* __restrict__ sizes) {
    const int pair = blockIdx.x * blockDim.x + threadIdx.x;
    if (pair >= n_rows * n_columns) return;
    const int a = pair / n_columns, column = pair % n_columns, b = n_rows + column;
    const bool wanted = column > a + diagonal;
    const i64 trees = n_rows + n_columns;

    i64 sum = common;
    int shared = 0;
    for (int word = 0; wanted && word < words; ++word) {
        u64 both = presence[word * trees + a] & presence[word * trees + b];
        shared += __popcll(both);
        for (; both; both &= both - 1) sum += split_weights[word * 64 + __ffsll(both) - 1];
    }
    const int left_a = int(starts[a + 1] - starts[a]) - shared;
    const int left_b = int(starts[b + 1] - starts[b]) - shared;
    weights[pair] = totals[a] + totals[b];
    matched[pair] = sum;
    sizes[pair] = wanted && left_a && left_b ? max(left_a, left_b) : 0;
}
