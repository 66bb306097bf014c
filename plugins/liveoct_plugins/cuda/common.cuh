// A block works on one line, or one row of cells, and its threads share each loop through EACH.
// No kernel depends on the number of threads, so the tests can run them on a CPU, with one.

#define KERNEL extern "C" __global__ void
#define EACH(index, count) for (int index = threadIdx.x; index < (count); index += blockDim.x)
#define LEADER (threadIdx.x == 0)
#define UNKNOWN __int_as_float(0x7fc00000)
#define ENDLESS __int_as_float(0x7f800000)

__device__ inline bool known(float value) { return fabsf(value) < ENDLESS; }

#ifdef FOCUS_PX
// imaging/optics.py: what undoes roll-off and focus, so many steps below the pixel `start`.
__device__ inline float gain_at(const float* inverse_rolloff, float surface_px, int start, int steps) {
  const float first = (start - surface_px - FOCUS_SHIFT * (FOCUS_PX - surface_px)) * DEFOCUS_PER_PX;
  const float defocus = first + DEFOCUS_PER_PX * steps;
  return inverse_rolloff[start + steps] * (1 + defocus * defocus);
}
#endif

// Where this block's line starts, in an array with lines of this length.
__device__ inline long long at_line(int length) { return (long long)blockIdx.x * length; }
