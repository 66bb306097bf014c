// A block works on one line, or one row of cells, and its threads share each loop through EACH.
// No kernel depends on the number of threads, so the tests can run them on a CPU, with one.

#define KERNEL extern "C" __global__ void
#define EACH(index, count) for (int index = threadIdx.x; index < (count); index += blockDim.x)
#define LEADER (threadIdx.x == 0)
#define UNKNOWN __int_as_float(0x7fc00000)
#define ENDLESS __int_as_float(0x7f800000)

__device__ inline bool known(float value) { return fabsf(value) < ENDLESS; }

// Where this block's line starts, in an array with lines of this length.
__device__ inline long long at_line(int length) { return (long long)blockIdx.x * length; }
