/* A file's times on the scale of clock_wall(). */
#pragma once

#include <time.h>

static inline double seconds_of(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}
