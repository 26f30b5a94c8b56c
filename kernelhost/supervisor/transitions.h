/* Carries out what lifecycle.c decides, and tells it what the keeper reports. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

void transitions_set_up(struct supervisor *s);
