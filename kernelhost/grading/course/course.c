#include "kernelhost/grading/course/course.h"

#include <unistd.h>

#include "base/file.h"
#include "kernelhost/grading/course/nbgrader_config.h"
#include "sandbox/workspace.h"

#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct course *course_open(const char *path, struct error *err)
{
    AUTO_COURSE struct course *course = xcalloc(1, sizeof(*course));
    struct stat status;
    course->dir = open(path, FOLDER);
    if (course->dir < 0 || fstat(course->dir, &status) < 0 ||
        !(course->path = realpath(path, NULL))) {
        error_system(err, "cannot open the course %s", path);
        error_as(err, ERROR_USAGE);
        return NULL;
    }
    course->owner = (struct account){status.st_uid, status.st_gid};
    course->nbgrader = nbgrader_config_read(course->dir, course->path);
    return TAKE(course);
}

void course_close(struct course **variable)
{
    struct course *course = TAKE(*variable);
    if (!course)
        return;
    close_fd(&course->dir);
    json_decref(course->nbgrader);
    free(course->path);
    free(course);
}

const char *course_stage(const struct course *course, const char *stage)
{
    return tree_string(json_object_get(course->nbgrader, "folders"), stage, stage);
}

int course_folder(const struct course *course, const char *stage, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", course_stage(course, stage), name);
    return openat(course->dir, path, FOLDER);
}

static int hand_over(const struct course *course, int dir, const char *name)
{
    if (geteuid() != 0)
        return 0;
    return fchownat(dir, name, course->owner.uid, course->owner.gid, AT_SYMLINK_NOFOLLOW);
}

int course_make_folder(const struct course *course, const char *path, bool empty, struct error *err)
{
    AUTO_FREE char *above = path_parent(path);
    AUTO_CLOSE int made = same(above, ".") ? -1 : course_make_folder(course, above, false, err);
    if (made < 0 && !same(above, "."))
        return -1;
    int parent = made < 0 ? course->dir : made;
    const char *name = path_name(path);
    if (empty && file_exists(parent, name) && workspace_remove(parent, name, err) < 0)
        return error_wrap(err, "cannot replace %s", path);

    bool ready =
        mkdirat(parent, name, 0777) == 0 ? hand_over(course, parent, name) == 0 : errno == EEXIST;
    int fd = ready ? openat(parent, name, FOLDER) : -1;
    return fd < 0 ? error_system(err, "cannot create %s/%s", course->path, path) : fd;
}

int course_write(const struct course *course, int dir, const char *name, struct bytes content,
                 struct error *err)
{
    if (file_replace(dir, name, content, 0666, err) < 0)
        return -1;
    if (hand_over(course, dir, name) < 0)
        return error_system(err, "cannot set the owner of %s", name);
    return 0;
}

void course_list_assignments(const struct course *course, struct strings *names)
{
    static const char *const STAGES[] = {"source", "release"};
    for (size_t i = 0; i < COUNT_OF(STAGES); i++) {
        AUTO_STRINGS struct strings found = {0};
        struct error no_such_stage;
        file_list(course->dir, course_stage(course, STAGES[i]), &found, &no_such_stage);
        for (size_t n = 0; n < found.count; n++) {
            AUTO_CLOSE int folder = course_folder(course, STAGES[i], found.items[n]);
            if (folder >= 0 && found.items[n][0] != '.' && !strings_contain(names, found.items[n]))
                strings_add(names, found.items[n]);
        }
    }
}
