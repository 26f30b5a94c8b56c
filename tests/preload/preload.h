/*
 * Libraries that tests put before libc with LD_PRELOAD, so that the product needs no hooks. Every
 * host process of a server gets them, and no jail does. tests/support/preload.py builds them.
 */
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PLAN_SIZE 4096

/* libc's function of that name. */
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* The file beside this library that the test steers it by. Map it before any confinement. */
static inline void *map_plan(void)
{
    Dl_info self;
    char path[4096];
    dladdr((void *)map_plan, &self);
    snprintf(path, sizeof path, "%s.plan", self.dli_fname);
    int fd = REAL(open)(path, O_RDWR);
    void *plan = mmap(NULL, PLAN_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return plan;
}

struct arguments {
    long at[6];
};

static inline struct arguments arguments_of(va_list list)
{
    struct arguments arguments;
    for (int i = 0; i < 6; i++)
        arguments.at[i] = va_arg(list, long);
    return arguments;
}

static inline long real_syscall(long number, struct arguments with)
{
    return REAL(syscall)(number, with.at[0], with.at[1], with.at[2], with.at[3], with.at[4],
                         with.at[5]);
}
