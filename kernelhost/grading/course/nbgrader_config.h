/*
 * A course's nbgrader_config.py. It is a program, so it runs in a jail, which sees nothing of the
 * course; nbgrader_config.py beside this file says what is made of it.
 */
#pragma once

#include "base/json_tree.h"

#define NBGRADER_CONFIG_FILE "nbgrader_config.py"

/*
 * {"folders": {STAGE: PATH}, "settings": as in grading.json}, which the caller frees, or NULL if
 * there is no such file or it cannot be run. Warns of all that it says and that is not honoured.
 */
json_t *nbgrader_config_read(int course, const char *path);
