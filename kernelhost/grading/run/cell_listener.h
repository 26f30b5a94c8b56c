/*
 * Listens to one cell. It passes messages on to the notebook's collector with long streams cut, and
 * keeps its own copy of what decides a score, which no clear_output or widget can take back.
 */
#pragma once

#include "kernelhost/session/blocking_client.h"
#include "notebooks/collector.h"

#define LISTENER_MAX_LINES 1000 /* of a cell's streams, as in nbgrader */
#define LISTENER_MAX_TEXT (100 * KIB)

/* Starts zeroed but for the collector. */
struct cell_listener {
    struct collector *collector;
    struct outputs decisive; /* the first error and the first result, as short plain text */
    bool has_error, has_result;
    size_t lines, size, cut;
};

#define AUTO_LISTENER AUTO(listener_free)

client_listener listener_hear;
void listener_free(struct cell_listener *listener);
