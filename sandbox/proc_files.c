#include "sandbox/proc_files.h"

#include <unistd.h>

#include "base/file.h"

bool setting_reread(int fd, struct setting *setting)
{
    ssize_t size = fd < 0 ? -1 : pread(fd, setting->text, sizeof setting->text - 1, 0);
    setting->text[MAX(size, 0)] = '\0';
    return size >= 0;
}

bool setting_read(int dir, const char *name, struct setting *setting)
{
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    return setting_reread(fd, setting);
}

uint64_t setting_number(const struct setting *setting, const char *key)
{
    for (const char *at = setting->text; (at = strstr(at, key)); at++)
        if (at == setting->text || at[-1] == '\n')
            return strtoull(at + strlen(key), NULL, 10);
    return 0;
}

bool setting_lists(const char *list, const char *word)
{
    for (size_t size; *list; list += size + !!list[size]) {
        size = strcspn(list, ", \n");
        if (bytes_is((struct bytes){list, size}, word))
            return true;
    }
    return false;
}

int setting_write(int dir, const char *name, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    AUTO_CLOSE int fd = openat(dir, name, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : file_write_fd(fd, buffer_view(&text));
}
