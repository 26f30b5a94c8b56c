/*
 * One description serves for writing and for reading. It names each field, since a copy of a whole
 * structure would carry pointers, and with them the sender's address layout.
 */
#include "kernelhost/session/config.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "protocol/zeromq_ports.h"

#define MAX_SIZE (64 * MIB)

struct codec {
    bool reading, short_of_input;
    struct buffer out;
    struct bytes in;
    struct descriptors *fds;
    size_t taken;
};

static void raw(struct codec *codec, void *data, size_t size)
{
    if (!codec->reading) {
        buffer_add(&codec->out, data, size);
    } else if (size <= codec->in.size) {
        memcpy(data, codec->in.data, size);
        codec->in = bytes_after(codec->in, size);
    } else {
        codec->short_of_input = true;
    }
}

#define PLAIN(field) raw(codec, &(field), sizeof(field))
#define TEXT(field) text(codec, (char **)&(field))

/* Whether an optional structure follows. A reader gets an empty one to fill in. */
#define PRESENT(pointer)                                                                           \
    ({                                                                                             \
        bool present = (pointer);                                                                  \
        PLAIN(present);                                                                            \
        if (present && codec->reading)                                                             \
            (pointer) = xcalloc(1, sizeof *(pointer));                                             \
        present;                                                                                   \
    })

static void text(struct codec *codec, char **field)
{
    size_t size = *field ? strlen(*field) + 1 : 0;
    PLAIN(size);
    if (size && codec->reading)
        *field = xcalloc(1, size);
    if (size)
        raw(codec, *field, size - 1);
}

static void list(struct codec *codec, struct strings *field)
{
    size_t count = field->count;
    PLAIN(count);
    for (size_t i = 0; i < count; i++) {
        char *item = codec->reading ? NULL : field->items[i];
        TEXT(item);
        if (codec->reading)
            strings_adopt(field, item);
    }
}

static void descriptor(struct codec *codec, int *field)
{
    bool is_open = *field >= 0;
    PLAIN(is_open);
    if (codec->reading)
        *field = is_open ? take_fd(&codec->fds->fds[codec->taken++]) : -1;
    else if (is_open)
        descriptors_add(codec->fds, *field);
}

/* All that a supervisor knows of its profile. The rest reads as zero there. */
static void profile(struct codec *codec, struct profile *profile)
{
    TEXT(profile->name);
    TEXT(profile->kernel);
    TEXT(profile->policy);
    TEXT(profile->prepare);
    TEXT(profile->tenant_folder);
    PLAIN(profile->quota);
    PLAIN(profile->snapshot_disk);
    PLAIN(profile->max_output);
    PLAIN(profile->max_failures);
    PLAIN(profile->timeout);
    PLAIN(profile->idle_timeout);
    PLAIN(profile->lifetime);
    PLAIN(profile->hibernate);
    PLAIN(profile->rescue);
    PLAIN(profile->seeded);
    PLAIN(profile->seed);
    PLAIN(profile->allow_connections);
    list(codec, &profile->env);
    list(codec, &profile->secrets);
    list(codec, &profile->allowed_hosts);
    list(codec, &profile->allowed_tcp);
    list(codec, &profile->denied_imports);
    list(codec, &profile->exports);
    PLAIN(profile->dataset_count);
    if (codec->reading && profile->dataset_count)
        profile->datasets = xcalloc(profile->dataset_count, sizeof *profile->datasets);
    for (size_t i = 0; i < profile->dataset_count; i++)
        TEXT(profile->datasets[i].name);
}

static void setup(struct codec *codec, struct session_setup *setup, const struct profile *limits)
{
    TEXT(setup->notice);
    PLAIN(setup->personal);
    list(codec, &setup->env);
    if (PRESENT(setup->resolved)) {
        struct resolved_profile *resolved = (struct resolved_profile *)setup->resolved;
        if (codec->reading)
            resolved->profile = limits;
        PLAIN(resolved->engine);
        TEXT(resolved->language);
    }
    if (PRESENT(setup->binding)) {
        PLAIN(setup->binding->connection);
        descriptor(codec, &setup->binding->history_file);
        for (int i = 0; i < PORT_COUNT; i++)
            descriptor(codec, &setup->binding->listeners[i]);
    }
}

static void whole(struct codec *codec, struct session_config *config)
{
    TEXT(config->id);
    TEXT(config->mounts.target);
    PLAIN(config->mounts.datasets);
    PLAIN(config->disposable);
    PLAIN(config->lacks_folders);
    profile(codec, &config->limits);
    setup(codec, &config->setup, &config->limits);
    int *fds[] = {&config->owner,     &config->listener, &config->journal, &config->workspace,
                  &config->snapshots, &config->measured, &config->keeper,  &config->counter};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        descriptor(codec, fds[i]);
}

int session_config_send(int socket, const struct session_config *config, struct error *err)
{
    AUTO_CLOSE int file = memfd_create("session", MFD_CLOEXEC);
    struct codec codec = {.fds = &(struct descriptors){{file}, 1}};
    whole(&codec, (struct session_config *)config);
    AUTO_BUFFER struct buffer encoded = codec.out;
    if (file < 0 || file_write_fd(file, buffer_view(&encoded)) < 0 ||
        lseek(file, 0, SEEK_SET) < 0 || packet_send(socket, "", 1, codec.fds) < 0)
        return error_system(err, "cannot send a supervisor its session");
    return 0;
}

int session_config_read(struct descriptors *fds, struct session_config *config, struct error *err)
{
    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_CLOSE int file = take_fd(&fds->fds[0]);
    if (file_read_fd(file, MAX_SIZE, &encoded) < 0)
        return error_system(err, "cannot read the session's configuration");
    struct codec codec = {.reading = true, .in = buffer_view(&encoded), .fds = fds, .taken = 1};
    *config = (struct session_config){0};
    whole(&codec, config);
    if (codec.short_of_input || codec.in.size || codec.taken != fds->count)
        return error_set(err, "the session's configuration is not whole");
    return config->setup.binding ? binding_map_history(config->setup.binding, err) : 0;
}
