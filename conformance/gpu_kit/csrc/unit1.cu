#define UNIT 1
#define SALT 0
#define LAUNCH launch1
#include "unit.cuh"
