/* Time, in seconds. */
#pragma once

#include <sys/time.h>

struct timestamp {
    char text[40];
};

/* Monotonic: for deadlines and durations. */
double clock_now(void);

/* Since 1970: for records. */
double clock_wall(void);

/* As 2026-01-31T12:00:00.000000Z, the one form that every Jupyter client parses. */
struct timestamp timestamp_of(double wall);

/* For libevent's timers. A negative wait becomes none. */
struct timeval timeval_of(double seconds);

/* What tells this boot of the machine from every other. It is read once, at the first call. */
const char *clock_boot_id(void);
