#include "base/file_attributes.h"

#include <linux/limits.h>
#include <sys/xattr.h>

json_t *attributes_read(int fd, const char *prefix)
{
    char names[XATTR_LIST_MAX], value[ATTRIBUTES_MAX];
    ssize_t size = flistxattr(fd, names, sizeof names), room = ATTRIBUTES_MAX;
    json_t *found = json_object();
    for (const char *name = names; name < names + MAX(size, 0); name += strlen(name) + 1) {
        ssize_t got = starts_with(name, prefix) ? fgetxattr(fd, name, value, sizeof value) : -1;
        if (got < 0 || (room -= got + (ssize_t)strlen(name)) < 0)
            continue;
        json_object_set_new_nocheck(found, name + strlen(prefix),
                                    json_stringn_nocheck(value, (size_t)got));
    }
    return found;
}

int attributes_write(int fd, const char *prefix, const json_t *attributes)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)attributes, key, value) {
        AUTO_FREE char *name = xasprintf("%s%s", prefix, key);
        if (fsetxattr(fd, name, json_string_value(value), json_string_length(value), 0) < 0)
            return -1;
    }
    return 0;
}
