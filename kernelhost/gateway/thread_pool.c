#include "kernelhost/gateway/thread_pool.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#define THREADS 4

struct task {
    job_step *work, *done;
    void *job;
    STAILQ_ENTRY(task) next;
};

STAILQ_HEAD(tasks, task);

struct thread_pool {
    pthread_t threads[THREADS];
    size_t thread_count;
    size_t outstanding; /* the loop's alone */
    int bell;
    struct event *rung;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t wanted;
    struct tasks waiting, finished;
    bool ending;
};

static struct task *pop(struct tasks *tasks)
{
    struct task *task = STAILQ_FIRST(tasks);
    if (task)
        STAILQ_REMOVE_HEAD(tasks, next);
    return task;
}

static void *labour(void *argument)
{
    struct thread_pool *workers = argument;
    pthread_mutex_lock(&workers->lock);
    while (!workers->ending) {
        struct task *task = pop(&workers->waiting);
        if (!task) {
            pthread_cond_wait(&workers->wanted, &workers->lock);
            continue;
        }
        pthread_mutex_unlock(&workers->lock);
        task->work(task->job);
        pthread_mutex_lock(&workers->lock);
        STAILQ_INSERT_TAIL(&workers->finished, task, next);
        eventfd_write(workers->bell, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static void on_rung(int bell, UNUSED short what, void *argument)
{
    struct thread_pool *workers = argument;
    struct tasks finished = STAILQ_HEAD_INITIALIZER(finished);
    eventfd_t count;
    pthread_mutex_lock(&workers->lock);
    eventfd_read(bell, &count);
    STAILQ_CONCAT(&finished, &workers->finished);
    pthread_mutex_unlock(&workers->lock);
    for (struct task *task; (task = pop(&finished)); free(task)) {
        workers->outstanding--;
        task->done(task->job);
    }
}

struct thread_pool *thread_pool_new(struct event_base *loop, struct error *err)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0) {
        error_system(err, "cannot make an event descriptor");
        return NULL;
    }
    struct thread_pool *workers = xmalloc(sizeof *workers);
    *workers = (struct thread_pool){
        .bell = bell,
        .rung = event_new(loop, bell, EV_READ | EV_PERSIST, on_rung, workers),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wanted = PTHREAD_COND_INITIALIZER,
        .waiting = STAILQ_HEAD_INITIALIZER(workers->waiting),
        .finished = STAILQ_HEAD_INITIALIZER(workers->finished),
    };
    event_add(workers->rung, NULL);

    /* Signals are for the loop's thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (workers->thread_count < THREADS &&
           !(failure =
                 pthread_create(&workers->threads[workers->thread_count], NULL, labour, workers)))
        workers->thread_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        error_record(err, ERROR_FAILED, failure, "cannot start a thread");
        thread_pool_free(&workers);
    }
    return workers;
}

void thread_pool_free(struct thread_pool **variable)
{
    struct thread_pool *workers = *variable;
    if (!workers)
        return;
    while (workers->outstanding) {
        poll(&(struct pollfd){workers->bell, POLLIN, 0}, 1, -1);
        on_rung(workers->bell, 0, workers);
    }
    pthread_mutex_lock(&workers->lock);
    workers->ending = true;
    pthread_cond_broadcast(&workers->wanted);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    event_free(workers->rung);
    close(workers->bell);
    free(TAKE(*variable));
}

void thread_pool_run(struct thread_pool *workers, job_step *work, job_step *done, void *job)
{
    struct task *task = xmalloc(sizeof *task);
    *task = (struct task){work, done, job};
    workers->outstanding++;
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->waiting, task, next);
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->wanted);
}
