// Exact search of the INT8 gallery for each face's nearest rows, as Index.nearest does on the CPU.
#include "common.cuh"

constexpr int CANDIDATES = 4;
constexpr int QUERIES = WARP / CANDIDATES;  // in one pass over the gallery
constexpr int CHUNK = sizeof(int4), MAX_CHUNKS = 2048 / CHUNK;

// One block a face: hands the embedding to the host, and scales it to fill INT8.
extern "C" __global__ void quantise(const float* embeddings, const float* lengths, int dimensions, int chunks,
                                    signed char* queries, float* host_embeddings, float* host_lengths) {
    int face = blockIdx.x;
    const float* embedding = embeddings + face * dimensions;
    float peak = 0;
    for (int k = threadIdx.x; k < dimensions; k += blockDim.x) {
        host_embeddings[face * dimensions + k] = embedding[k];
        peak = fmaxf(peak, fabsf(embedding[k]));
    }
    if (threadIdx.x == 0) host_lengths[face] = lengths[face];
    float scale = 127 / block_max(peak);
    for (int k = threadIdx.x; k < chunks * CHUNK; k += blockDim.x)
        queries[face * chunks * CHUNK + k] = k < dimensions ? __float2int_rn(embedding[k] * scale) : 0;
}

// A warp scores a tile of 32 rows at a time, stored as [chunk][row] so that its reads are contiguous.
// It keeps its best keys so far in registers: lane CANDIDATES * query + rank holds one.
// `bests` is [face][warp of the grid][rank]; blockIdx.y picks the faces.
extern "C" __global__ void score(const Job* job, const int4* all_queries, int faces, int chunks, Key* bests) {
    __shared__ int4 queries[MAX_CHUNKS][QUERIES];
    int rows = job->gallery_rows, tiles = (rows + WARP - 1) / WARP;
    int warps_in_block = blockDim.x / WARP, warps = gridDim.x * warps_in_block;
    if (blockIdx.x * warps_in_block >= tiles) return;

    int first_face = blockIdx.y * QUERIES, query_count = min(QUERIES, faces - first_face);
    for (int k = threadIdx.x; k < chunks * QUERIES; k += blockDim.x)
        queries[k % chunks][k / chunks] = k / chunks < query_count ? all_queries[first_face * chunks + k] : int4{};
    __syncthreads();

    int lane = threadIdx.x % WARP, warp = blockIdx.x * warps_in_block + threadIdx.x / WARP;
    int my_query = lane / CANDIDATES, my_rank = lane % CANDIDATES;
    Key kept = 0;
    for (int tile = warp; tile < tiles; tile += warps) {
        const int4* codes = job->codes + 1ll * tile * chunks * WARP + lane;
        int dots[QUERIES] = {}, row = tile * WARP + lane;
#pragma unroll 4
        for (int chunk = 0; chunk < chunks; chunk++) {
            int4 a = codes[chunk * WARP];
#pragma unroll
            for (int query = 0; query < QUERIES; query++) {
                int4 b = queries[chunk][query];
                dots[query] = __dp4a(a.x, b.x, __dp4a(a.y, b.y, __dp4a(a.z, b.z, __dp4a(a.w, b.w, dots[query]))));
            }
        }
        float scale = job->scales[row];
#pragma unroll
        for (int query = 0; query < QUERIES; query++) {
            Key key = row < rows && query < query_count ? make_key(dots[query] * scale, row) : 0;
            while (__any_sync(ALL_LANES, key > __shfl_sync(ALL_LANES, kept, CANDIDATES * query + CANDIDATES - 1))) {
                Key best = warp_max(key), above = __shfl_up_sync(ALL_LANES, kept, 1);
                if (query == my_query && best > kept) kept = my_rank ? min(best, above) : best;
                if (key == best) key = 0;
            }
        }
    }
    if (my_query < query_count) bests[((first_face + my_query) * warps + warp) * CANDIDATES + my_rank] = kept;
}

// One block a face: the best rows among the warps' bests.
extern "C" __global__ void merge(const Job* job, const Key* bests, int warps, long long* host_rows) {
    int tiles = (job->gallery_rows + WARP - 1) / WARP, count = min(warps, tiles) * CANDIDATES;
    bests += blockIdx.x * warps * CANDIDATES;
    Key previous = ~Key(0);
    for (int rank = 0; rank < CANDIDATES; rank++) {
        Key best = 0;
        for (int k = threadIdx.x; k < count; k += blockDim.x)
            if (bests[k] < previous) best = max(best, bests[k]);
        previous = block_max(best);
        if (threadIdx.x == 0) host_rows[blockIdx.x * CANDIDATES + rank] = row_of(previous);
    }
}
