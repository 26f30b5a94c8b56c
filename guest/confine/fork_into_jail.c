/*
 * The last step of a template's fork into its jail, after kernelhost_enter. Only a descendant can
 * be in the jail's PID namespace, and only an orphan is left to its init:
 *
 *     caller --vfork--> middle --clone--> heir
 *
 * Copying and freeing a large interpreter's mappings would be a third of a session's start, and the
 * caller has no further use for them. So all three share one memory, and the heir waits on a stack
 * of its own until the caller has exited. Then it goes on as the caller's one thread.
 */
#include <dlfcn.h>
#include <linux/futex.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* The C library's own, which its headers give only from version 2.35 on. */
#ifdef __aarch64__
#define RSEQ_SIGNATURE 0xd428bc00
#else
#define RSEQ_SIGNATURE 0x53053053
#endif
#define RSEQ_LEAST_SIZE 32 /* what it registers, whatever size it reports */

/* What Linux keeps for a thread and a fork would have passed on. */
struct thread_state {
    pid_t *tid; /* the C library's copy, which Linux clears as the caller exits */
    void *robust_list;
    size_t robust_size;
    void *rseq; /* or NULL */
    unsigned rseq_size;
    stack_t signal_stack;
    jmp_buf resume;
    _Alignas(16) char stack[32 * 1024]; /* last, as it grows down from the end */
};

/* To be called before the jail, which refuses get_robust_list. NULL if Linux will not tell. */
EXPORTED struct thread_state *kernelhost_thread_state(void);

/*
 * The caller must have one thread. It writes `success` to `reply` and exits, and 0 is returned in
 * its heir; or it gets -1. Without a thread state the heir is an ordinary fork.
 */
EXPORTED int kernelhost_fork_into_jail(struct thread_state *state, int reply, const char *success);

static void find_rseq(struct thread_state *state)
{
    const unsigned *size = dlsym(RTLD_DEFAULT, "__rseq_size");
    const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
    if (!size || !offset || !*size)
        return;
    state->rseq = (char *)__builtin_thread_pointer() + *offset;
    state->rseq_size = *size > RSEQ_LEAST_SIZE ? *size : RSEQ_LEAST_SIZE;
}

struct thread_state *kernelhost_thread_state(void)
{
    struct thread_state *state = calloc(1, sizeof *state);
    if (state && prctl(PR_GET_TID_ADDRESS, &state->tid) == 0 && state->tid &&
        *state->tid == gettid() && sigaltstack(NULL, &state->signal_stack) == 0 &&
        syscall(SYS_get_robust_list, 0, &state->robust_list, &state->robust_size) == 0) {
        find_rseq(state);
        return state;
    }
    free(state);
    return NULL;
}

static int inherit(void *argument)
{
    struct thread_state *state = argument;
    for (pid_t caller; (caller = __atomic_load_n(state->tid, __ATOMIC_ACQUIRE));)
        syscall(SYS_futex, state->tid, FUTEX_WAIT, caller, NULL);
    *state->tid = (pid_t)syscall(SYS_set_tid_address, state->tid);
    syscall(SYS_set_robust_list, state->robust_list, state->robust_size);
    sigaltstack(&state->signal_stack, NULL);
    if (state->rseq && syscall(SYS_rseq, state->rseq, state->rseq_size, 0, RSEQ_SIGNATURE) < 0)
        _exit(1);
    longjmp(state->resume, 1);
}

int kernelhost_fork_into_jail(struct thread_state *state, int reply, const char *success)
{
    if (state) {
        if (setjmp(state->resume))
            return 0;
    }
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t middle = vfork();
    if (middle == 0) {
        pid_t heir = state ? clone(inherit, state + 1, CLONE_VM | SIGCHLD, state) : fork();
        if (heir == 0)
            return 0;
        _exit(heir < 0);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    int status;
    if (middle < 0 || waitpid(middle, &status, 0) != middle || status != 0)
        return -1;
    _exit(write(reply, success, strlen(success)) < 0);
}
