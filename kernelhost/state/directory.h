/*
 * The state directory. All of it belongs to privilege_account(), and it is reached by descriptor,
 * since that account may not be able to follow its path.
 *
 *     version        STATE_VERSION; the server holds a lock on it
 *     token          the first token, if the server had to make one
 *     tokens/        kernelhost/state/token.h
 *     sessions/      kernelhost/session/folder.h, and session_record.h
 *     environments/  kernelhost/receipts/environment_log.h
 *     audit.log
 *     temporary      only in a directory that ends with its server
 */
#pragma once

#include "base/error.h"

#define STATE_VERSION "kernelhost state 1\n"
#define STATE_SESSIONS "sessions"
#define STATE_FIRST_TOKEN "token"
#define STATE_TEMPORARY_PREFIX "kernelhost-"
#define STATE_HELP "the server's state directory [~/.local/state/kernelhost]"

struct state {
    char *path; /* absolute */
    int root, tokens, sessions;
    int version;
};

#define AUTO_STATE AUTO(state_close)

/* `path` is NULL for the default. With `create`, a missing or empty folder is set up. */
struct state *state_open(const char *path, bool create, struct error *err);

/* A new one in TMPDIR, for state_mark_and_sweep and in the end state_remove. */
struct state *state_open_temporary(struct error *err);

/* As state_open, for a command, which from then on acts as the folder's account. */
struct state *state_enter(const char *path, bool create, struct error *err);
void state_close(struct state **state);

/* Claims the directory for this process alone. Children do not inherit the claim. */
int state_lock(struct state *state, struct error *err);

/*
 * Marks a locked directory as temporary, and removes those beside it that have the mark and no
 * server. Call it as the account.
 */
void state_mark_and_sweep(const struct state *state);

/* Removes the directory and all that is in it. */
void state_remove(const struct state *state);
