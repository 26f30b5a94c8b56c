#include "kernelhost/grading/course/nbgrader_config.h"

#include "base/assets.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/log.h"
#include "kernelhost/profile/plan/ask_python.h"
#include "sandbox/unprivileged.h"

#define READER "kernelhost/grading/course/nbgrader_config.py"
#define SYSTEM_PYTHON "/usr/bin/python3"
#define MAX_SIZE MIB

/* Where two collide, the earlier gets its usual name back. */
static const char *const STAGES[] = {"feedback",          "autograded", "release", "submitted",
                                     "source_with_tests", "source",     "reports", "superseded"};

static int run_in_jail(struct bytes config, const char *path, struct buffer *answer,
                       struct error *err)
{
    struct profile profile = {.quota = {512 * MIB, 1, 16, 16 * MIB}};
    struct resolved_profile python = {&profile, ENGINE_PYTHON};
    const char *arguments[] = {"-I", "-S", "-c", asset_get(READER).data, path, NULL};
    const char *program = file_exists(AT_FDCWD, SYSTEM_PYTHON) ? SYSTEM_PYTHON : "python3";
    int status = installation_find(program, &python.installation, err) < 0
                     ? -1
                     : ask_python(&python, arguments, config, answer, err);
    installation_free(&python.installation);
    return status;
}

static int respell(void *printed, struct buffer *answer, struct error *err)
{
    AUTO_JSON json_t *value = tree_parse(buffer_view(printed), err);
    if (value)
        tree_dump(answer, value);
    return value ? 0 : -1;
}

/* A stage's folders are emptied and written, so none may be, or lie in, another or outside. */
static bool is_own_folder(const json_t *folders, const char *stage, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(STAGES); i++) {
        const char *other = tree_string(folders, STAGES[i], STAGES[i]);
        if (!same(STAGES[i], stage) && (path_within(path, other) || path_within(other, path)))
            return false;
    }
    return path[0] && path[0] != '/' && !strstr(path, "..");
}

static void check_folders(int course, json_t *folders)
{
    for (size_t i = 0; i < COUNT_OF(STAGES); i++) {
        const char *stage = STAGES[i], *path = tree_string(folders, stage, NULL);
        if (!path || (is_own_folder(folders, stage, path) &&
                      (file_exists(course, path) || !file_exists(course, stage))))
            continue;
        log_warning(NBGRADER_CONFIG_FILE,
                    "%s/ is used, since \"%s\" is not a separate folder within the course", stage,
                    path);
        json_object_del(folders, stage);
    }
}

json_t *nbgrader_config_read(int course, const char *path)
{
    if (!file_exists(course, NBGRADER_CONFIG_FILE))
        return NULL;
    struct error err;
    AUTO_BUFFER struct buffer config = {0}, printed = {0}, answer = {0};
    struct unprivileged_task task = {respell, &printed, privilege_account()};
    json_t *found = NULL, *warning;
    if (file_read(course, NBGRADER_CONFIG_FILE, MAX_SIZE, &config, &err) < 0 ||
        encoding_to_utf8(&config, NULL, &err) < 0 ||
        run_in_jail(buffer_view(&config), path, &printed, &err) < 0 ||
        unprivileged_call(&task, MAX_SIZE, &answer, &err) < 0 ||
        !(found = tree_parse(buffer_view(&answer), &err))) {
        log_warning(NBGRADER_CONFIG_FILE, "none of it is honoured: %s", err.text);
        return NULL;
    }
    size_t i;
    json_array_foreach (json_object_get(found, "warnings"), i, warning)
        log_warning(NBGRADER_CONFIG_FILE, "%.*s", BYTES_ARG(bytes_of(json_string_value(warning))));
    check_folders(course, json_object_get(found, "folders"));
    return found;
}
