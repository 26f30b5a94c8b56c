/* A cell's outputs. Each is an nbformat output object, kept as JSON for base/json_view.h. */
#pragma once

#include "base/buffer.h"

struct output {
    struct buffer json;
    size_t display; /* the collector's: which display this shows, or 0 */
    bool open;      /* a stream that more text can join */
};

/* Starts zeroed. */
struct outputs {
    struct output *items;
    size_t count;
    size_t size; /* memory held, for the owner's cap */
};

/* Copies a checked object. The result is valid until the list next changes. */
struct output *outputs_add(struct outputs *outputs, struct bytes json);

/* Outputs of our own making, from plain text. `name` is "stdout" or "stderr". */
void outputs_add_stream(struct outputs *outputs, const char *name, struct bytes text);
void outputs_add_error(struct outputs *outputs, const char *ename, struct bytes evalue);

/*
 * Adds the output that a message of that type and content stands for, leaving out whatever nbformat
 * would refuse. Stream text joins a last output that this function made for the same stream.
 */
struct output *outputs_add_content(struct outputs *outputs, struct bytes type,
                                   struct bytes content);

void outputs_clear(struct outputs *outputs);

/* `type` is "stream", "display_data", "execute_result" or "error". */
bool output_is(const struct output *output, const char *type);
struct bytes output_field(const struct output *output, const char *key);

/* Gives a display or a result the data and metadata of a message's content. */
void output_update(struct output *output, struct bytes content);

/* Appends what nbformat calls a multiline string: a string, or a list of them. False if neither. */
bool multiline_text(struct buffer *out, struct bytes value);

/* Appends the entries of an error's traceback, each on lines of its own. */
void traceback_text(struct buffer *out, struct bytes traceback);
