#include "kernelhost/grading/collect/lms_name.h"

#include <regex.h>

#include "base/buffer.h"

#define MAX_GROUPS 9

/* Each form numbers the groups of its pattern; 0 for a part that it lacks. */
static const struct form {
    enum lms lms;
    const char *pattern;
    int prefix, person, late, id, serial, file;
} FORMS[] = {
    {LMS_MOODLE, "^(([^/]*)_([0-9]+)_assignsubmission_[a-z]+(_?/|_))(.+)$", .prefix = 1,
     .person = 2, .id = 3, .file = 5},
    {LMS_MOODLE, "^(([^/]*)_assignsubmission_[a-z]+(_?/|_))(.+)$", /* a group with no number */
     .prefix = 1, .person = 2, .id = 2, .file = 4},
    {LMS_CANVAS, "^((LATE_)?(anon_[[:alnum:]]+)_([0-9]+)_)(.+)$", .prefix = 1, .late = 2,
     .person = 3, .id = 3, .serial = 4, .file = 5},

    /* Canvas sees to it that no word of a name is all digits. */
    {LMS_CANVAS, "^((([^/_]*[^/_0-9][^/_]*_+)+)([0-9]+)_([0-9]+)_)(.+)$", .prefix = 1, .person = 2,
     .id = 4, .serial = 5, .file = 6},
    {LMS_CANVAS, "^((([^/_]*[^/_0-9][^/_]*_+)+)([0-9]+)_)((text|link)\\.html)$", .prefix = 1,
     .person = 2, .id = 4, .file = 5},
};

static bool match(const char *pattern, const char *text, regmatch_t groups[static MAX_GROUPS])
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED) != 0)
        abort();
    bool matched = regexec(&compiled, text, MAX_GROUPS, groups, 0) == 0;
    regfree(&compiled);
    return matched;
}

static struct bytes group(const char *text, const regmatch_t *groups, int number)
{
    regmatch_t found = groups[number];
    return !number || found.rm_so < 0
               ? BYTES("")
               : (struct bytes){text + found.rm_so, (size_t)(found.rm_eo - found.rm_so)};
}

static bool parse_as(const struct form *form, const char *path, struct lms_name *name)
{
    regmatch_t groups[MAX_GROUPS];
    if (!match(form->pattern, path, groups))
        return false;
    *name = (struct lms_name){
        .lms = form->lms,
        .person = bytes_dup(group(path, groups, form->person)),
        .id = bytes_dup(group(path, groups, form->id)),
        .return_prefix = bytes_dup(group(path, groups, form->prefix)),
        .file = bytes_dup(group(path, groups, form->file)),
        .serial = strtod(group(path, groups, form->serial).data, NULL),
        .late = group(path, groups, form->late).size > 0,
    };
    if (ends_with(name->person, "_LATE_") || ends_with(name->person, "_late_")) {
        name->person[strlen(name->person) - strlen("_LATE_")] = '\0';
        name->late = true;
    }
    return true;
}

bool lms_name_parse(const char *path, struct lms_name *name)
{
    /* Moodle's mark is unmistakable, so a path that has it is not tried as Canvas's. */
    enum lms lms = strstr(path, "_assignsubmission_") ? LMS_MOODLE : LMS_CANVAS;
    for (const char *rest = path; *rest; rest += strcspn(rest, "/"), rest += *rest == '/')
        for (size_t i = 0; i < COUNT_OF(FORMS); i++)
            if (FORMS[i].lms == lms && parse_as(&FORMS[i], rest, name))
                return true;
    return false;
}

void lms_name_free(struct lms_name *name)
{
    free(name->person);
    free(name->id);
    free(name->return_prefix);
    free(name->file);
}

char *without_copy_number(const char *file)
{
    regmatch_t groups[MAX_GROUPS];
    if (!match("( ?\\([0-9]+\\)|-[0-9]+)(\\.[[:alnum:]]+)$", file, groups))
        return NULL;
    return xasprintf("%.*s%s", (int)groups[0].rm_so, file, file + groups[2].rm_so);
}
