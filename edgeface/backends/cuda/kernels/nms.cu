// Exact greedy non-maximum suppression, for any number of candidates. One block serves one frame.
#include "common.cuh"

__device__ inline float area(const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); }

__device__ inline bool overlaps(const float* a, const float* b, float max_iou) {
    float across = fminf(a[2], b[2]) - fmaxf(a[0], b[0]), down = fminf(a[3], b[3]) - fmaxf(a[1], b[1]);
    float common = fmaxf(across, 0) * fmaxf(down, 0);
    return common > max_iou * (area(a) + area(b) - common);
}

// `candidates` is scratch space with a key per row. Each frame's best `capacity` survivors go to `kept`.
extern "C" __global__ void __launch_bounds__(1024)
    nms(const Job* job, const float* rows, int anchors, int columns, float max_iou, Key* candidates, int capacity,
        float* kept, int* counts) {
    __shared__ int candidate_count;
    int frame = job->first_frame + blockIdx.x;
    rows += 1ll * blockIdx.x * anchors * columns;
    candidates += 1ll * blockIdx.x * anchors;
    kept += 1ll * frame * capacity * columns;

    if (threadIdx.x == 0) candidate_count = 0;
    __syncthreads();
    Key best = 0;
    float min_score = job->min_score;
    for (int anchor = threadIdx.x; anchor < anchors; anchor += blockDim.x) {
        const float* row = rows + anchor * columns;
        bool wanted = row[4] > min_score;
        for (int k = 0; wanted && k < columns; k++) wanted = isfinite(row[k]);
        if (!wanted) continue;
        Key key = make_key(row[4], anchor);
        candidates[atomicAdd(&candidate_count, 1)] = key;
        best = max(best, key);
    }

    int count = 0;
    for (; count < capacity; count++) {
        Key winner = block_max(best);
        if (!winner) break;
        const float* box = rows + row_of(winner) * columns;
        if (threadIdx.x < columns) kept[count * columns + threadIdx.x] = box[threadIdx.x];
        best = 0;
        for (int slot = threadIdx.x; slot < candidate_count; slot += blockDim.x) {
            Key key = candidates[slot];
            if (key && (key == winner || overlaps(box, rows + row_of(key) * columns, max_iou))) candidates[slot] = key = 0;
            best = max(best, key);
        }
    }
    if (threadIdx.x == 0) counts[frame] = count;
}
