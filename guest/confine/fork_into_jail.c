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
#include <linux/futex.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

#define EXPORTED __attribute__((visibility("default")))

/* What Linux keeps for a thread and a fork would have passed on. */
struct thread_state {
    pid_t *tid; /* the C library's copy, which Linux clears as the caller exits */
    void *robust_list;
    size_t robust_size;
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
EXPORTED int kernelhost_fork_into_jail(struct thread_state *thread_state, int reply,
                                       const char *success);

struct thread_state *kernelhost_thread_state(void)
{
    struct thread_state *thread_state = malloc(sizeof *thread_state);
    if (thread_state && prctl(PR_GET_TID_ADDRESS, &thread_state->tid) == 0 && thread_state->tid &&
        *thread_state->tid == gettid() && sigaltstack(NULL, &thread_state->signal_stack) == 0 &&
        syscall(SYS_get_robust_list, 0, &thread_state->robust_list, &thread_state->robust_size) ==
            0)
        return thread_state;
    free(thread_state);
    return NULL;
}

static void register_rseq(void)
{
#ifdef RSEQ_SIG
    const unsigned least = 32; /* what the C library registers, whatever size it reports */
    if (__rseq_size && syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset,
                               __rseq_size > least ? __rseq_size : least, 0, RSEQ_SIG) < 0)
        _exit(1);
#endif
}

static int inherit(void *argument)
{
    struct thread_state *thread_state = argument;
    for (pid_t caller; (caller = __atomic_load_n(thread_state->tid, __ATOMIC_ACQUIRE));)
        syscall(SYS_futex, thread_state->tid, FUTEX_WAIT, caller, NULL);
    *thread_state->tid = (pid_t)syscall(SYS_set_tid_address, thread_state->tid);
    syscall(SYS_set_robust_list, thread_state->robust_list, thread_state->robust_size);
    sigaltstack(&thread_state->signal_stack, NULL);
    register_rseq();
    longjmp(thread_state->resume, 1);
}

int kernelhost_fork_into_jail(struct thread_state *thread_state, int reply, const char *success)
{
    if (thread_state) {
        if (setjmp(thread_state->resume))
            return 0;
    }
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t middle = vfork();
    if (middle == 0) {
        pid_t heir = thread_state
                         ? clone(inherit, thread_state + 1, CLONE_VM | SIGCHLD, thread_state)
                         : fork();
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
