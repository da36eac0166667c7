#define UNIT 0
#define SALT 0
#define LAUNCH launch0
#include "unit.cuh"
