/* Starts kernelhost/supervisor/spawner.h. */
#pragma once

#include "sandbox/privilege.h"

/* `socket` is the spawner's end, and stays the caller's. Returns as fork does. */
pid_t start_spawner(int socket, struct account account, bool once);
