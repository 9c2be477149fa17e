#include "exec/pool.h"
