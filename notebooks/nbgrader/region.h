/* The parts of a cell that students must not get, marked by BEGIN and END lines. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* A line is a mark if it has that text anywhere in it. */
struct region {
    const char *begin, *end;
};

#define REGION_SOLUTION ((struct region){"BEGIN SOLUTION", "END SOLUTION"})
#define REGION_HIDDEN_TESTS ((struct region){"BEGIN HIDDEN TESTS", "END HIDDEN TESTS"})
#define REGION_MARK_SCHEME ((struct region){"BEGIN MARK SCHEME", "END MARK SCHEME"})

/*
 * Appends `source` to `kept` without those regions, each replaced by `stub` (or NULL) at its own
 * indent. Their lines are appended to `removed`, unless that is NULL. Of two ENDs in a row, the
 * later counts. Returns how many regions there were.
 */
int region_remove(struct bytes source, struct region region, const char *stub, struct buffer *kept,
                  struct buffer *removed, struct error *err);

/* Refuses a text that still has a line which looks like one of the region's marks, mistyped. */
int region_check_gone(struct bytes text, struct region region, struct error *err);
