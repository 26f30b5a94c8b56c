/* What happened to a submission, in sentences for its teacher and its author. */
#pragma once

#include "base/base.h"

#define NOTES_MAX 50

/* In rising order. */
enum severity {
    SEVERITY_NONE,
    SEVERITY_IF_POINTS_LOST, /* it may be why a test failed */
    SEVERITY_ALWAYS,
};

struct note {
    enum severity severity; /* whether a person should look */
    char *text;
};

/* Starts zeroed. */
struct notes {
    struct note *items;
    size_t count;
};

/* Past NOTES_MAX, one last note says that more were left out. */
void notes_add(struct notes *notes, enum severity severity, const char *format, ...) PRINTF(3, 4);
void notes_free(struct notes *notes);
