// What the workloads of the capture tests share. They name their memory on standard output, one
// "LABEL START END" a line, and touch it in ways that both sources can follow, also in a guest.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MIB (1UL << 20)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
// A page table is one page of 8-byte entries.
#define BLOCK (PAGE / 8 * PAGE)

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

static inline void check(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(99);
    }
}

static inline void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

static inline void announce(const char *label, const char *start, size_t size)
{
    printf("%s 0x%lx 0x%lx\n", label, (unsigned long)start, (unsigned long)(start + size));
    fflush(stdout);
}

// Says "ready", and waits for a line or the end of standard input.
static inline void wait_for_release(void)
{
    char byte = 0;
    say("ready");
    while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
        continue;
}

static inline double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// A block-aligned place with free addresses around it, so that nothing merges with it.
static inline char *free_place(size_t size)
{
    static char *next = (char *)0x2000000000;
    size_t spacing = 1024 * MIB;
    char *place = next;
    next += (size / spacing + 2) * spacing;
    return place;
}

static inline char *map_at(char *place, size_t size, int flags, int fd)
{
    char *memory = mmap(place, size, PROT_READ | PROT_WRITE,
                        flags | MAP_FIXED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    check(memory != MAP_FAILED, "mmap");
    return memory;
}

static inline char *map_advised(char *place, size_t size, int advice)
{
    char *memory = map_at(place, size, MAP_PRIVATE, -1);
    madvise(memory, size, advice); // without THP in the kernel, all pages are small anyway
    return memory;
}

static inline char *map_small_pages(size_t size)
{
    return map_advised(free_place(size), size, MADV_NOHUGEPAGE);
}

static inline void touch(char *memory, size_t size)
{
    for (size_t offset = 0, page = PAGE; offset < size; offset += page)
        ((volatile char *)memory)[offset] = 1;
}

// Emulators deliver interrupts inside a rep instruction but not after an ordinary access.
static inline void fill(char *memory, size_t size)
{
#ifdef __x86_64__
    __asm__ volatile("rep stosb" : "+D"(memory), "+c"(size) : "a"(1) : "memory");
#else
    memset(memory, 1, size);
#endif
}

// Leaves the last bytes alone: a finished fill points just past its end.
static inline void fill_for(char *memory, size_t size, double seconds)
{
    for (double end = thread_seconds() + seconds; thread_seconds() < end;)
        fill(memory, size - 64);
}

// Long enough for timer samples. An emulator on a busy host misses most of its timer's ticks.
static inline void fill_until_sampled(char *memory, size_t size, double seconds)
{
    // In parts, since a pause of the whole VM can count as our time, and brings no samples.
    for (int part = 0; part < 3; part++)
        fill_for(memory, size, (getenv("PAGESNOOP_GUEST") ? 5 * seconds : seconds) / 3);
}
