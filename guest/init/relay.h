/*
 * Init as the relay between the supervisor and the Python engine.
 *
 *     supervisor ==link== init --requests--> live engine        parked engines, asleep
 *                              <--messages--
 *                              --answers---> (to what it waits for inside a cell)
 *                              --receipts--> (each ticket, once its packet has been passed on)
 *                              --debug requests-->
 *                              <--1 and 2---
 *
 * Init reads the pipes before it passes a message on, and the engine waits for the receipt before
 * it writes more, so text and messages keep their order. The link outlives every engine.
 * relay.c moves the traffic; engine_handover.c decides which process is the engine.
 */
#pragma once

#include "guest/init/checkpoints.h"
#include "guest/init/commands.h"
#include "guest/init/engine_socket.h"
#include "guest/init/interrupter.h"
#include "guest/init/output_pipe.h"

enum phase {
    PHASE_STARTING, /* a new interpreter or a template's fork has yet to speak */
    PHASE_LIVE,
    PHASE_LEAVING, /* the engine asked for a rollback and is being killed */
    PHASE_WAKING,  /* a parked engine has been told to take over */
    PHASE_ENDED,
};

struct relay {
    struct host host;
    struct engine_socket requests, answers, debug_requests;
    bool debugging;  /* the engine has a thread that reads debug requests */
    int receipts[2]; /* ours and theirs */
    struct output_pipe pipes[2];
    struct event *engine_readable;
    bool paused;
    struct commands commands;

    char *interpreter;             /* NULL until an engine from a template has named it */
    struct message *configuration; /* the latest */
    struct message *speaker;       /* its parent is that of the text in the pipes */
    unsigned next_count;           /* the execution count of the next cell */
    bool cell_sent, cell_begun, interrupt_owed;
    struct interrupter interrupter;

    enum phase phase;
    pid_t engine;              /* the live one, or in a rollback the one to take over */
    pid_t heir;                /* while leaving; 0 for a new interpreter */
    struct message *testament; /* the leaving engine's last message, for its heir */
    int status;                /* of the last engine that died unasked, else -1 */
    bool variables_lost;       /* with it, as only checkpoints were left */
    bool just_rescued;         /* and given no cell since */
    bool rescue_unheard;       /* the supervisor has yet to answer `restored` */
    struct checkpoints checkpoints;
};

/* Runs until the engine is gone for good, and returns its status. */
int relay_run(char *interpreter, struct error *err);

/* Passes on all that the engine has sent or written so far. */
void relay_catch_up(struct relay *relay);

/* Adds a line to the running cell's standard error. */
void relay_tell_user(struct relay *relay, const char *text);

/* Sends a new engine what it needs: the working directory, the environment and its descriptors. */
int relay_equip(const struct relay *relay, int handoff, struct error *err);

/* Acts on one of the engine's messages about checkpoints. False if it is something else. */
bool handover_handle(struct relay *relay, struct message *message, struct descriptors *attached);

/* Answers the host's guest_checkpoints. */
void handover_list(struct relay *relay, struct message *request);

/* For a cell that may have run out of memory: says so if checkpoints hold much of it. */
void handover_blame_checkpoints(struct relay *relay);

/* Starts the interpreter. With a testament, it is the heir of an earlier engine. */
void handover_start(struct relay *relay, struct message *testament);

void handover_reaped(struct relay *relay, pid_t pid, int status);
void handover_abandon(struct relay *relay);
void handover_end(struct relay *relay, int status);
