/* The files that a shell command names, as far as its plain words tell. For --policy. */
#pragma once

#include "base/strings.h"

/* `command` with each word that names a file beneath `base` made absolute. The caller frees it. */
char *shell_anchor(const char *command, const char *base);

/* Appends the files that an anchored command names. */
void shell_files(const char *command, struct strings *files);
