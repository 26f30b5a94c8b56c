#include "kernelhost/grading/run/job.h"

struct job *job_new(enum job_kind kind, struct result *result)
{
    struct job *job = xmalloc(sizeof(*job));
    *job = (struct job){kind, result, .folder = -1, .workspace = -1};
    job->output_files = xcalloc(result->assignment->count, sizeof(*job->output_files));
    for (size_t i = 0; i < result->assignment->count; i++)
        for (enum output_file output = 0; output < OUTPUT_COUNT; output++)
            job->output_files[i][output] = -1;
    return job;
}

void job_drop_outputs(struct job *job)
{
    for (size_t i = 0; i < job->result->assignment->count; i++)
        for (enum output_file output = 0; output < OUTPUT_COUNT; output++)
            close_fd(&job->output_files[i][output]);
    close_fd(&job->workspace);
}

void job_free(struct job **variable)
{
    struct job *job = TAKE(*variable);
    if (!job)
        return;
    job_drop_outputs(job);
    close_fd(&job->folder);
    temporary_remove(&job->unpacked);
    files_free(&job->files);
    result_destroy(&job->result);
    free(job->output_files);
    free(job);
}
