#include "base/clock.h"

#include <stdio.h>
#include <time.h>

static double read_clock(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct timestamp timestamp_of(double wall)
{
    struct timestamp stamp;
    struct timeval time = timeval_of(wall);
    struct tm parts;
    gmtime_r(&time.tv_sec, &parts);
    size_t size = strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(stamp.text + size, sizeof stamp.text - size, ".%06dZ", (int)time.tv_usec);
    return stamp;
}

struct timeval timeval_of(double seconds)
{
    const double far_future = 1e11;
    seconds = seconds > far_future ? far_future : seconds > 0 ? seconds : 0;
    time_t whole = (time_t)seconds;
    return (struct timeval){whole, (suseconds_t)((seconds - (double)whole) * 1e6)};
}

const char *clock_boot_id(void)
{
    static char id[sizeof "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"];
    FILE *file = *id ? NULL : fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file) {
        if (!fgets(id, sizeof id, file))
            *id = '\0';
        fclose(file);
    }
    return id;
}
