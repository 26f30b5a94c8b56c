/* The marking page's server: on loopback, behind a token, and confined to the course. */
#pragma once

#include "kernelhost/grading/mark/marking.h"

/* Prints the page's address, and returns at SIGINT or SIGTERM. It gives up root for good. */
int marking_serve(struct marking *marking, const char *listen, struct error *err);
