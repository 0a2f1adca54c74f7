/* The CH3RMA_ environment variables. */
#ifndef CH3RMA_CONFIG_SETTINGS_H
#define CH3RMA_CONFIG_SETTINGS_H

#include "util/rail_keys.h"
#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

enum ch3rma_transport { CH3RMA_TRANSPORT_AUTO, CH3RMA_TRANSPORT_VERBS };
enum ch3rma_checks { CH3RMA_CHECKS_AUTO, CH3RMA_CHECKS_STRICT, CH3RMA_CHECKS_LOOSE };
enum ch3rma_share_pages { CH3RMA_SHARE_PAGES_NO, CH3RMA_SHARE_PAGES_YES, CH3RMA_SHARE_PAGES_AUTO };
enum ch3rma_report { CH3RMA_REPORT_OFF, CH3RMA_REPORT_TEXT, CH3RMA_REPORT_JSON };

enum { CH3RMA_MOST_SETTINGS = 32, CH3RMA_DEVICE_LIST_BYTES = 256, CH3RMA_HINTS_BYTES = 1024 };
enum { CH3RMA_DEVICE_NAME_BYTES = 64, CH3RMA_PATH_BYTES = 4096, CH3RMA_SHARED_SETTINGS = 5 };

enum { CH3RMA_MOST_RAILS = 1 + CH3RMA_FURTHER_RAILS };

struct ch3rma_settings {
    bool enable;
    bool require;
    enum ch3rma_transport transport;
    enum ch3rma_checks checks;
    enum ch3rma_share_pages share_pages;
    bool cma;           /* use process_vm_readv and process_vm_writev where they are allowed */
    bool userfaultfd;   /* watch memory, and so cache registrations, where that is allowed */
    bool host_buffers;  /* the user vouches that no one-sided buffer is on a GPU */
    uint64_t pin_limit; /* bytes; 0 derives it from RLIMIT_MEMLOCK and physical memory */
    char device[CH3RMA_DEVICE_LIST_BYTES]; /* names between commas; empty allows any */
    int port;                              /* 0 picks one */
    int gid_index;                         /* -1 picks by type */
    int service_level;
    int partition_key;      /* 0 takes the first that all ranks are full members of */
    int traffic_class;      /* -1 picks by the port */
    int mtu;                /* bytes; 0 takes the port's */
    int queue_pairs;        /* 0 derives it from the device's limit */
    int rails;              /* the most ports that one rank uses; 0 for auto */
    uint64_t timeout;       /* nanoseconds of silence after which a remote peer counts as lost */
    uint64_t stall_after;   /* nanoseconds; 0 never reports a stall */
    uint64_t lock_all_wait; /* nanoseconds; 0 waits for ever */
    enum ch3rma_report report;
    char hints[CH3RMA_HINTS_BYTES]; /* a valid list for config/promise.h */
    char report_file[CH3RMA_PATH_BYTES];
    /* In the table's order: the variable that gave each value, or NULL for the default. */
    const char *sources[CH3RMA_MOST_SETTINGS];
};

extern struct ch3rma_settings ch3rma_settings; /* the defaults, until they are loaded */

/* Reads the environment on the first call; every call returns the same status and message. A bad
 * value is CH3RMA_ERR_ARG and leaves that setting at its default. A misspelt name is a warning,
 * printed if `speak`. */
ch3rma_status ch3rma_settings_load(bool speak);

/* For messages: the host's variable if that gave the setting its value, or else `name`. */
const char *ch3rma_setting_source(const char *name);

enum ch3rma_complaint { CH3RMA_UNKNOWN_NAME, CH3RMA_BAD_VALUE };
typedef void ch3rma_complaint_handler(void *context, enum ch3rma_complaint kind,
                                      const char *message);

/* Fills in `settings` from NAME=VALUE entries that end with NULL, and touches nothing else. */
void ch3rma_settings_parse(char *const *environment, struct ch3rma_settings *settings,
                           ch3rma_complaint_handler *complain, void *context);

/* The settings that all ranks must share, by index below CH3RMA_SHARED_SETTINGS. */
uint8_t ch3rma_shared_setting_value(int index);
const char *ch3rma_shared_setting_name(int index);

#endif
