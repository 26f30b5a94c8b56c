#include "kernelhost/grading/run/progress.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"

#define WIDTH 30
#define REDRAW_SECONDS 0.05
#define ERASE_LINE "\r\033[K"

static void draw(struct progress *progress)
{
    char bar[WIDTH + 1] = {0};
    memset(bar, '.', WIDTH);
    memset(bar, '#', WIDTH * progress->done / MAX(progress->total, 1));
    progress->drawn = clock_now();
    fprintf(stderr, ERASE_LINE "Grading [%s] %zu of %zu", bar, progress->done, progress->total);
    if (progress->worked > 1) {
        double each = (progress->drawn - progress->started) / (double)progress->worked;
        fprintf(stderr, ", about %s left",
                duration_text(ceil(each * (double)(progress->total - progress->done))).text);
    }
}

struct progress progress_begin(size_t total)
{
    struct progress progress = {isatty(STDERR_FILENO), total, .started = clock_now()};
    if (progress.shown)
        draw(&progress);
    return progress;
}

void progress_step(struct progress *progress, bool worked)
{
    progress->done++;
    progress->worked += worked;
    if (progress->shown && (worked || clock_now() - progress->drawn > REDRAW_SECONDS))
        draw(progress);
}

void progress_end(struct progress *progress)
{
    if (progress->shown)
        fputs(ERASE_LINE, stderr);
}
