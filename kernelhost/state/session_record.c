#include "kernelhost/state/session_record.h"

#include <ctype.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/session/folder.h"

#define RECORD_VERSION 1
#define MAX_NAME 128
#define MAX_FILE (2 * RECORD_MAX_NOTES)

struct record record_for(const struct profile *profile, struct uuid id)
{
    struct record record = {
        .id = id,
        .profile = xstrdup(profile->name),
        .limits = limits_of(profile),
        .notes = json_object(),
    };
    for (size_t i = 0; i < profile->dataset_count; i++)
        strings_add(&record.datasets, profile->datasets[i].name);
    return record;
}

uint64_t record_dataset_bits(const struct record *record, const struct profile *profile)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < profile->dataset_count; i++)
        if (strings_contain(&record->datasets, profile->datasets[i].name))
            bits |= UINT64_C(1) << i;
    return bits;
}

bool name_allowed(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (size && name[size] && strchr("._:-", name[size])))
        size++;
    return size > 0 && size <= MAX_NAME && name[size] == '\0';
}

json_t *names_describe(const struct strings *names)
{
    json_t *array = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(array, tree_text(bytes_of(names->items[i])));
    return array;
}

bool names_read(struct strings *names, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *name = json_string_value(json_array_get(array, i));
        if (!name)
            return false;
        strings_add(names, name);
    }
    return json_is_array(array);
}

static char *path_of(const char *id, const char *name)
{
    return xasprintf("%s/%s", id, name);
}

int record_write(int sessions, const struct record *record, struct error *err)
{
    AUTO_JSON json_t *stored =
        json_pack("{si ss ss ss so so sf sO}", "version", RECORD_VERSION, "name", record->name,
                  "tenant", record->tenant, "profile", record->profile, "datasets",
                  names_describe(&record->datasets), "limits", limits_describe(&record->limits),
                  "created", record->created, "notes", record->notes);
    AUTO_BUFFER struct buffer text = {0};
    tree_dump(&text, stored);

    AUTO_FREE char *path = path_of(record->id.text, RECORD_FILE);
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    AUTO_CLOSE int fd = openat(sessions, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || file_write_fd(fd, buffer_view(&text)) < 0 ||
        renameat(sessions, draft, sessions, path) < 0)
        return error_system(err, "cannot write the session's record");
    return 0;
}

int record_read(int sessions, const char *id, struct record *record, struct error *err)
{
    AUTO_FREE char *path = path_of(id, RECORD_FILE);
    AUTO_JSON json_t *stored = tree_load(sessions, path, MAX_FILE, err);
    if (!stored)
        return -1;
    const char *name, *tenant, *profile;
    json_t *datasets, *limits, *notes;
    int version;
    if (json_unpack(stored, "{si ss ss ss so so sF so}", "version", &version, "name", &name,
                    "tenant", &tenant, "profile", &profile, "datasets", &datasets, "limits",
                    &limits, "created", &record->created, "notes", &notes) < 0 ||
        version != RECORD_VERSION || !names_read(&record->datasets, datasets) ||
        limits_lower(&record->limits, limits, err) < 0)
        return error_set(err, "%s is damaged or from another version", path);
    snprintf(record->id.text, sizeof record->id.text, "%s", id);
    record->name = xstrdup(name);
    record->tenant = xstrdup(tenant);
    record->profile = xstrdup(profile);
    record->notes = json_incref(notes);
    return 0;
}

void record_mark_used(int sessions, const struct record *record)
{
    AUTO_FREE char *path = path_of(record->id.text, RECORD_FILE);
    utimensat(sessions, path, NULL, 0);
}

static double changed_at(int sessions, const struct record *record, const char *name)
{
    AUTO_FREE char *path = path_of(record->id.text, name);
    struct stat status;
    if (fstatat(sessions, path, &status, 0) < 0)
        return record->created;
    return (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
}

double record_last_used(int sessions, const struct record *record)
{
    double noted = changed_at(sessions, record, RECORD_FILE);
    double ran = changed_at(sessions, record, SESSION_JOURNAL);
    return MAX(noted, ran);
}

static json_t *member_or(const json_t *object, const char *key, json_t *fallback)
{
    json_t *value = json_object_get(object, key);
    if (!value)
        return fallback;
    json_decref(fallback);
    return json_incref(value);
}

json_t *record_describe(const struct record *record, const json_t *live, const char *status)
{
    return json_pack("{ss ss ss ss so so so so ss}", "name", record->name, "kernel_id",
                     record->id.text, "status", tree_string(live, "state", status), "profile",
                     record->profile, "limits", limits_describe(&record->limits), "best_effort",
                     member_or(live, "best_effort", json_array()), "usage",
                     member_or(live, "usage", json_object()), "datasets",
                     names_describe(&record->datasets), "created",
                     timestamp_of(record->created).text);
}

void record_free(struct record *record)
{
    free(record->name);
    free(record->tenant);
    free(record->profile);
    strings_free(&record->datasets);
    json_decref(record->notes);
    *record = (struct record){0};
}
