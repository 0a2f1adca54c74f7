/* Writes indented JSON. Errors stay in the stream, for the caller's ferror and fclose. */
#ifndef CH3RMA_UTIL_JSON_H
#define CH3RMA_UTIL_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct ch3rma_json {
    FILE *stream;
    int depth;
    bool after_value;
};

/* The key is NULL for the outermost value and inside an array. */
void ch3rma_json_open(struct ch3rma_json *json, const char *key, char bracket);
void ch3rma_json_close(struct ch3rma_json *json, char bracket);
void ch3rma_json_number(struct ch3rma_json *json, const char *key, uint64_t value);
void ch3rma_json_boolean(struct ch3rma_json *json, const char *key, bool value);
void ch3rma_json_null(struct ch3rma_json *json, const char *key);
void ch3rma_json_string(struct ch3rma_json *json, const char *key, const char *text);

/* Any bytes as a JSON string, which is also safe to print: control characters are escaped, and
 * what is not UTF-8 becomes U+FFFD. */
void ch3rma_write_quoted(FILE *stream, const char *text);

#endif
