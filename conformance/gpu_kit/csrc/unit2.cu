// The builds of a one_wheel share the other units. This one shows which build ran.
#define UNIT 2
#define SALT TORCH_MINOR
#define LAUNCH launch2
#include "unit.cuh"
