// Joined in front of every kernel file. NVRTC has no standard headers.

typedef long long i64;
typedef unsigned long long u64;

// A kernel's only shared memory, sized at launch.
extern __shared__ i64 shared_memory[];
