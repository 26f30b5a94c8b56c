/* For `run`: the options of the kernelspec that a notebook was saved under. */
#pragma once

#include "kernelhost/profile/config.h"

/*
 * If `name` is an installed kernelspec that starts `kernelhost kernel`, puts its options beneath
 * those already chosen and returns 1. Returns 0 for any other name.
 */
int inherit_kernelspec(struct choices *choices, const char *name, struct error *err);
