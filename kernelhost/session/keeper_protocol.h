/* All that a supervisor can ask of its keeper, over a packet socket. */
#pragma once

#include "sandbox/meter.h"

/* Each is one byte, and is answered by one report. */
enum keeper_request {
    KEEPER_START,
    KEEPER_KILL,
    KEEPER_REAP, /* kill, after giving an init that is on its way out time to say why */
    KEEPER_FREEZE,
    KEEPER_THAW,
};

/* The first jail is started unasked. */
struct keeper_report {
    enum keeper_request request;
    bool failed;
    struct error error;
    struct meter_ticket ticket; /* after a start */
    int status;                 /* after a kill: the kernel's exit status, or 128 plus its signal */
};

/* The descriptors that come with a start's report. */
enum {
    STARTED_LINK,
    STARTED_LOG,
    STARTED_OPENINGS,
    STARTED_METER, /* and all after it */
};
