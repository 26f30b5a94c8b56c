/* The supervisor's side of kernelhost/session/keeper_protocol.h. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

/* Its report comes later, from the loop. */
void keeper_link_ask(struct supervisor *s, enum keeper_request request);
