#include "util/json.h"

#include <inttypes.h>

enum { REPLACEMENT = 0xfffd };

/* Returns the length of the UTF-8 sequence at `text`, or 0 if there is none. The C library's
 * decoders depend on the application's locale. */
static size_t decode(const unsigned char *text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *code = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] > 0xf4)
        return 0;
    const size_t length = 2 + (size_t)(text[0] >= 0xe0) + (size_t)(text[0] >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    const bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029;
}

void ch3rma_write_quoted(FILE *stream, const char *text)
{
    (void)fputc('"', stream);
    while (*text) {
        uint32_t code = 0;
        const size_t length = decode((const unsigned char *)text, &code);
        if (length == 0 || is_control(code))
            (void)fprintf(stream, "\\u%04" PRIx32, length == 0 ? REPLACEMENT : code);
        else if (code == '"' || code == '\\')
            (void)fprintf(stream, "\\%c", *text);
        else
            (void)fwrite(text, 1, length, stream);
        text += length == 0 ? 1 : length;
    }
    (void)fputc('"', stream);
}

static void begin_value(struct ch3rma_json *json, const char *key)
{
    if (json->depth > 0)
        (void)fprintf(json->stream, "%s\n%*s", json->after_value ? "," : "", 2 * json->depth, "");
    if (key) {
        ch3rma_write_quoted(json->stream, key);
        (void)fputs(": ", json->stream);
    }
    json->after_value = true;
}

void ch3rma_json_open(struct ch3rma_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    (void)fputc(bracket, json->stream);
    json->depth++;
    json->after_value = false;
}

void ch3rma_json_close(struct ch3rma_json *json, char bracket)
{
    json->depth--;
    if (json->after_value)
        (void)fprintf(json->stream, "\n%*s", 2 * json->depth, "");
    (void)fprintf(json->stream, "%c%s", bracket, json->depth == 0 ? "\n" : "");
    json->after_value = true;
}

void ch3rma_json_number(struct ch3rma_json *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    (void)fprintf(json->stream, "%" PRIu64, value);
}

void ch3rma_json_boolean(struct ch3rma_json *json, const char *key, bool value)
{
    begin_value(json, key);
    (void)fputs(value ? "true" : "false", json->stream);
}

void ch3rma_json_null(struct ch3rma_json *json, const char *key)
{
    begin_value(json, key);
    (void)fputs("null", json->stream);
}

void ch3rma_json_string(struct ch3rma_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    ch3rma_write_quoted(json->stream, text);
}
