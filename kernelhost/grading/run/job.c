#include "kernelhost/grading/run/job.h"

struct job *job_new(enum job_kind kind, struct result *result)
{
    struct job *job = xmalloc(sizeof(*job));
    *job = (struct job){kind, result, .folder = -1, .workspace = -1};
    job->products = xcalloc(result->assignment->count, sizeof(*job->products));
    for (size_t i = 0; i < result->assignment->count; i++)
        for (enum product product = 0; product < PRODUCT_COUNT; product++)
            job->products[i][product] = -1;
    return job;
}

void job_free(struct job **variable)
{
    struct job *job = TAKE(*variable);
    if (!job)
        return;
    for (size_t i = 0; i < job->result->assignment->count; i++)
        for (enum product product = 0; product < PRODUCT_COUNT; product++)
            close_fd(&job->products[i][product]);
    close_fd(&job->folder);
    close_fd(&job->workspace);
    files_free(&job->files);
    result_destroy(&job->result);
    free(job->products);
    free(job);
}
