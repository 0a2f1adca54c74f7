/* A registrar that pins nothing, but records and counts. A registration's keys are its number,
 * from 1. Threads may call it at once, as they may a device. */
#ifndef CH3RMA_TEST_REGISTRAR_H
#define CH3RMA_TEST_REGISTRAR_H

#include "config/settings.h"
#include "dreg/dreg.h"
#include "dreg/span.h"
#include "dreg/uffd.h"

#include <check.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RECORDS = 1 << 16, SKIPPED = 77 };

/* ck_assert writes to a file even when it holds, which is slow and allocates. */
#define EXPECT(holds) ((holds) ? (void)0 : (void)ck_abort_msg("not true: %s", #holds))

struct record {
    char *start;
    size_t bytes;
    enum ch3rma_access access;
    atomic_bool live;
};

static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct record records[MOST_RECORDS];
    atomic_uint made, live;
    size_t live_bytes;
    size_t capacity; /* bytes past which it refuses as the kernel would; 0 for no bound */
    int unpin_failures;
    int (*veto)(uint32_t key); /* sees each record before it is live; gives 0 or an errno value */
    void (*on_entry)(void);    /* starts both calls, outside device_lock, so it may block */
} device;

static inline int add_record(void *start, size_t bytes, enum ch3rma_access access,
                             struct ch3rma_registration *made)
{
    const uint32_t key = device.made + 1;
    EXPECT(key < MOST_RECORDS);
    struct record *record = &device.records[key];
    record->start = start;
    record->bytes = bytes;
    record->access = access;
    const int error = device.veto ? device.veto(key) : 0;
    if (error != 0)
        return error;
    if (device.capacity != 0 && device.live_bytes + bytes > device.capacity)
        return ENOMEM;
    record->live = true;
    device.made++;
    device.live++;
    device.live_bytes += bytes;
    *made = (struct ch3rma_registration){.handle = record, .local_key = key, .remote_key = key};
    return 0;
}

static inline int end_record(const struct ch3rma_registration *registration)
{
    struct record *record = registration->handle;
    EXPECT(record->live);
    if (device.unpin_failures > 0) {
        device.unpin_failures--;
        return EBUSY;
    }
    record->live = false;
    device.live--;
    device.live_bytes -= record->bytes;
    return 0;
}

static inline void enter_device(void)
{
    if (device.on_entry)
        device.on_entry();
    EXPECT(pthread_mutex_lock(&device_lock) == 0);
}

static inline int leave_device(int result)
{
    EXPECT(pthread_mutex_unlock(&device_lock) == 0);
    return result;
}

static inline int record_pin(void *start, size_t bytes, enum ch3rma_access access,
                             struct ch3rma_registration *made)
{
    enter_device();
    return leave_device(add_record(start, bytes, access, made));
}

static inline int record_unpin(const struct ch3rma_registration *registration)
{
    enter_device();
    return leave_device(end_record(registration));
}

static inline size_t pages(size_t count)
{
    return count * ch3rma_page_bytes();
}

static inline void open_dreg(size_t limit_pages)
{
    static const struct ch3rma_registrar registrar = {.pin = record_pin, .unpin = record_unpin};
    ch3rma_settings.pin_limit = pages(limit_pages);
    ck_assert_int_eq(ch3rma_dreg_open(&registrar), CH3RMA_OK);
}

static inline void close_dreg(void)
{
    ch3rma_dreg_close();
    ck_assert_uint_eq(device.live, 0);
    ck_assert_uint_eq(ch3rma_dreg_counts().registrations, 0);
    ck_assert_uint_eq(ch3rma_dreg_counts().pinned_bytes, 0);
}

static inline bool is_live(uint32_t key)
{
    return device.records[key].live;
}

/* One transfer. Returns the key that it used, or 0 if it had to copy. */
static inline uint32_t use(const char *start, size_t bytes, enum ch3rma_access access)
{
    struct ch3rma_pin *pin = ch3rma_dreg_acquire(start, bytes, access);
    if (!pin)
        return 0;
    const uint32_t key = ch3rma_pin_local_key(pin);
    const struct record *record = &device.records[key];
    EXPECT(record->live && record->access >= access);
    EXPECT(record->start <= start && bytes <= record->bytes);
    EXPECT((size_t)(start - record->start) <= record->bytes - bytes);
    ch3rma_dreg_release(pin);
    return key;
}

static inline void skip_without_userfaultfd(void)
{
    if (ch3rma_dreg_probe_watcher() == CH3RMA_OK)
        return;
    puts(ch3rma_explanation());
    exit(SKIPPED);
}

/* For the tests of merging and of single invalidations. */
static inline void skip_without_watcher(void)
{
    skip_without_userfaultfd();
    if (ch3rma_uffd_write_protects())
        return;
    puts("userfaultfd has no write-protect mode here");
    exit(SKIPPED);
}

#endif
