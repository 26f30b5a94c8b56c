#include "kernelhost/grading/run/workspaces.h"

#include <fcntl.h>

#include "kernelhost/privileged/launcher.h"
#include "sandbox/workspace.h"

void workspaces_discard(int root, struct uuid *session)
{
    struct error swept_at_the_end;
    if (session->text[0])
        workspace_remove(root, session->text, &swept_at_the_end);
    *session = (struct uuid){0};
}

int workspaces_open(int root, struct uuid session, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" SESSION_WORKSPACE, session.text);
    return workspace_open(root, path, O_RDONLY | O_DIRECTORY, err);
}

struct uuid workspaces_renew(int root, struct job_sessions *sessions, uint32_t notebook,
                             enum party party)
{
    struct uuid *id = party == PARTY_REFEREE ? &sessions->referee : &sessions->student;
    if (party == PARTY_STUDENT && notebook != sessions->notebook && id->text[0]) {
        workspaces_discard(root, &sessions->previous);
        sessions->previous = *id;
    } else {
        workspaces_discard(root, id);
    }
    sessions->notebook = notebook;
    return *id = uuid_new();
}

/* A path that a student made odd costs that file. A disk that fails is the host's fault. */
static int copy(int from, int to, const char *path, bool replace, struct error *err)
{
    if (files_copy(from, to, path, replace, privilege_account(), err) == 0)
        return 0;
    return err->number == ENOTDIR || err->number == EISDIR ? 0 : -1;
}

static int inherit_files(int root, struct uuid session, int workspace, struct error *err)
{
    AUTO_FILES struct files files = {0};
    AUTO_CLOSE int earlier = workspaces_open(root, session, err);
    struct file_limits limits = {.size = 4 * GIB}; /* a sparse file could claim any size */
    if (earlier < 0 || files_scan(earlier, limits, &files, err) < 0)
        return -1;
    strings_extend(&files.others, &files.notebooks);
    for (size_t i = 0; i < files.others.count; i++)
        if (copy(earlier, workspace, files.others.items[i], true, err) < 0 &&
            files_machine_failed(err))
            return -1;
    return 0;
}

/* The instructor's notebooks hold the solutions, so they are never among these. */
static bool is_given(const struct job *job, enum party party, const char *path)
{
    const struct assignment *assignment = job->result->assignment;
    if (party == PARTY_REFEREE)
        return !assignment_students_write(assignment, path);
    return job->kind == JOB_SOLUTION || job->kind == JOB_TRIAL ||
           !strings_contain(&assignment->answer_files, path);
}

static int supply_files(const struct job *job, enum party party, int workspace, struct error *err)
{
    const struct assignment *assignment = job->result->assignment;
    const struct strings *given = &assignment->files.others;
    for (size_t i = 0; i < given->count; i++)
        if (is_given(job, party, given->items[i]) &&
            copy(assignment->folder, workspace, given->items[i], false, err) < 0)
            return -1;
    if (party == PARTY_REFEREE || job->kind != JOB_STUDENT)
        return 0;

    const struct strings *lists[] = {&job->files.others, &job->files.notebooks};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            const char *path = lists[list]->items[i];
            if (copy(job->folder, workspace, path, assignment_students_write(assignment, path),
                     err) < 0)
                return -1;
        }
    }
    return 0;
}

int workspaces_fill(int root, const struct job_sessions *sessions, enum party party,
                    const struct job *job, struct error *err)
{
    bool referee = party == PARTY_REFEREE;
    AUTO_CLOSE int workspace =
        workspaces_open(root, referee ? sessions->referee : sessions->student, err);
    if (workspace < 0)
        return -1;
    return !referee && sessions->previous.text[0]
               ? inherit_files(root, sessions->previous, workspace, err)
               : supply_files(job, party, workspace, err);
}
