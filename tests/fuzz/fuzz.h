/*
 * The fuzz targets. They share one program, and FUZZ_TARGET in the environment picks one. Each
 * states what must hold for any input, beyond "it does not crash", and has its seeds in seeds/NAME.
 */
#pragma once

#include "protocol/message.h"

typedef void fuzz_target(struct bytes input);

/* Begins a target's definition. Its name is looked up in the program's symbols. */
#define FUZZ_TARGET(name)                                                                          \
    __attribute__((visibility("default"))) fuzz_target fuzz_##name;                                \
    void fuzz_##name(struct bytes input)

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))

_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* A target that needs several values takes them from the input's lines. Empty once they run out. */
struct bytes take_line(struct bytes *input);

/* The next line as a number below `bound`. */
size_t take_number(struct bytes *input, size_t bound);

/* A line of the form TYPE CONTENT as a kernel's iopub message, or NULL if the link refuses it. */
struct message *take_output(struct bytes *input);

bool is_json(struct bytes text);

/* By jansson, as a second opinion: whether a strict parser finds no fault in the syntax. */
bool is_strict_json(struct bytes text);

/* Whether a peer's message_new would take it. */
bool is_sound(const struct message *message);
bool same_message(const struct message *a, const struct message *b);
