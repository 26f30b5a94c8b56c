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
struct estate {
    pid_t *tid; /* the C library's copy, which Linux clears as the caller exits */
    void *robust_list;
    size_t robust_size;
    stack_t signal_stack;
    jmp_buf resume;
    _Alignas(16) char stack[32 * 1024]; /* last, as it grows down from the end */
};

/* To be called before the jail, which refuses get_robust_list. NULL if Linux will not tell. */
EXPORTED struct estate *kernelhost_survey(void);

/*
 * The caller must have one thread. It writes `success` to `reply` and exits, and 0 is returned in
 * its heir; or it gets -1. Without an estate the heir is an ordinary fork.
 */
EXPORTED int kernelhost_descend(struct estate *estate, int reply, const char *success);

struct estate *kernelhost_survey(void)
{
    struct estate *estate = malloc(sizeof *estate);
    if (estate && prctl(PR_GET_TID_ADDRESS, &estate->tid) == 0 && estate->tid &&
        *estate->tid == gettid() && sigaltstack(NULL, &estate->signal_stack) == 0 &&
        syscall(SYS_get_robust_list, 0, &estate->robust_list, &estate->robust_size) == 0)
        return estate;
    free(estate);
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
    struct estate *estate = argument;
    for (pid_t caller; (caller = __atomic_load_n(estate->tid, __ATOMIC_ACQUIRE));)
        syscall(SYS_futex, estate->tid, FUTEX_WAIT, caller, NULL);
    *estate->tid = (pid_t)syscall(SYS_set_tid_address, estate->tid);
    syscall(SYS_set_robust_list, estate->robust_list, estate->robust_size);
    sigaltstack(&estate->signal_stack, NULL);
    register_rseq();
    longjmp(estate->resume, 1);
}

int kernelhost_descend(struct estate *estate, int reply, const char *success)
{
    if (estate) {
        if (setjmp(estate->resume))
            return 0;
    }
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t middle = vfork();
    if (middle == 0) {
        pid_t heir = estate ? clone(inherit, estate + 1, CLONE_VM | SIGCHLD, estate) : fork();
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
