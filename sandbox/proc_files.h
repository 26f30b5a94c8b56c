/* The small text files of /proc and cgroupfs. */
#pragma once

#include "base/base.h"

/* Holds any of them that kernelhost reads; memory.stat is the longest. */
struct setting {
    char text[4096];
};

/* Both leave the text empty on failure. The first reads afresh, however often it is called. */
bool setting_reread(int fd, struct setting *setting);
bool setting_read(int dir, const char *name, struct setting *setting);

/* The number after `key` at the start of a line, or 0. The key includes its separator. */
uint64_t setting_number(const struct setting *setting, const char *key);

/* Whether `word` is in a list with commas or white space between its items. */
bool setting_lists(const char *list, const char *word);

/* Sets errno. */
int setting_write(int dir, const char *name, const char *format, ...) PRINTF(3, 4);
