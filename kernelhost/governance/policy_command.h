/* Running the --policy command, which a confined supervisor cannot do itself. */
#pragma once

#include "base/packet.h"
#include "kernelhost/profile/profile.h"

enum policy_descriptor {
    POLICY_QUESTION, /* the command's input */
    POLICY_ANSWER,   /* its output */
    POLICY_STATUS,   /* a packet socket: gets an int, the wait status or minus an errno */
    POLICY_DESCRIPTORS,
};

/*
 * For a new child, with the privileges that the command should have. The command and all that it
 * started are killed when it ends, or when the status socket's other end is closed.
 */
_Noreturn void policy_command_run(const struct profile *profile, const struct descriptors *fds);
