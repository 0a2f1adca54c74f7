/* Layouts and cursors against a model that lists the offset of every byte. */
#include "layout/cursor.h"

#include "run_cases.h"
#include "seeded.h"

#include <string.h>

enum { SEEDS = 8, ROUNDS = 150, MOST_BYTES = 1 << 16, ARENA_BYTES = 1 << 18 };

struct sample {
    struct ch3rma_buffer buffer;
    uint64_t bytes;
    int64_t offsets[MOST_BYTES];
};

static struct sample first, second;
static char got[ARENA_BYTES], wanted[ARENA_BYTES], source[ARENA_BYTES];

static struct ch3rma_layout *begin(enum ch3rma_element element, int64_t extent)
{
    struct ch3rma_layout *layout = NULL;
    ck_assert_int_eq(ch3rma_layout_begin(element, extent, &layout), CH3RMA_OK);
    return layout;
}

static struct ch3rma_layout *vector(int64_t count, uint64_t length, int64_t stride, int64_t extent)
{
    struct ch3rma_layout *layout = begin(CH3RMA_ELEMENT_BYTE, extent);
    for (int64_t i = 0; i < count; i++)
        for (uint64_t byte = 0; byte < length; byte++)
            if (ch3rma_layout_add(layout, i * stride + (int64_t)byte, 1) != CH3RMA_OK)
                ck_abort();
    ck_assert_int_eq(ch3rma_layout_finish(layout), CH3RMA_OK);
    return layout;
}

/* A few vectors of `unit`-byte elements; strides and the extent may be negative or zero. */
static void make_sample(struct seeded *random, int64_t unit, char *arena, struct sample *sample)
{
    struct ch3rma_layout *layout = begin(CH3RMA_ELEMENT_BYTE, 0);
    sample->bytes = 0;
    int64_t offset = seeded_between(random, -50, 50);
    const int64_t low = offset;
    for (int64_t parts = seeded_between(random, 1, 3); parts > 0; parts--) {
        const int64_t length = unit * seeded_between(random, 0, seeded_next(random) % 4 ? 3 : 20);
        int64_t stride = length + seeded_between(random, 0, 2);
        stride *= seeded_next(random) % 4 ? 1 : seeded_between(random, -1, 0);
        for (int64_t n = seeded_between(random, 1, seeded_next(random) % 2 ? 2 : 40); n > 0; n--) {
            if (ch3rma_layout_add(layout, offset, (uint64_t)length) != CH3RMA_OK)
                ck_abort();
            for (int64_t byte = 0; byte < length; byte++)
                sample->offsets[sample->bytes++] = offset + byte;
            offset += stride;
        }
    }
    layout->extent = seeded_next(random) % 2 ? offset - low : seeded_between(random, -900, 900);
    ck_assert_int_eq(ch3rma_layout_finish(layout), CH3RMA_OK);
    ck_assert_uint_eq(layout->size, sample->bytes);
    const uint64_t count = (uint64_t)seeded_between(random, 0, 6);
    for (sample->bytes *= count, offset = (int64_t)layout->size; offset < (int64_t)sample->bytes;
         offset++)
        sample->offsets[offset] = sample->offsets[offset - (int64_t)layout->size] + layout->extent;
    sample->buffer = (struct ch3rma_buffer){NULL, count, layout};
    sample->buffer.base = arena + ARENA_BYTES / 2;
}

static void check_span(const struct sample *sample)
{
    int64_t low = sample->bytes ? INT64_MAX : 0;
    int64_t high = sample->bytes ? INT64_MIN : 0;
    for (uint64_t i = 0; i < sample->bytes; i++) {
        low = sample->offsets[i] < low ? sample->offsets[i] : low;
        high = sample->offsets[i] >= high ? sample->offsets[i] + 1 : high;
    }
    int64_t span[2];
    ck_assert(ch3rma_layout_span(sample->buffer.layout, sample->buffer.count, &span[0], &span[1]));
    ck_assert_int_eq(span[0], low);
    ck_assert_int_eq(span[1], high);
}

/* Returns how far the walk came before it strayed or ended. */
static uint64_t walk(struct seeded *random, const struct sample *sample)
{
    struct ch3rma_cursor cursor;
    struct ch3rma_run run;
    ch3rma_cursor_start(&cursor, &sample->buffer);
    uint64_t done = 0;
    for (;;) {
        const uint64_t limit = (uint64_t)seeded_between(random, 1, random->state % 2 ? 9 : 900);
        if (seeded_next(random) % 4 == 0 && done + limit <= sample->bytes) {
            ch3rma_cursor_skip(&cursor, limit);
            done += limit;
        }
        if (!ch3rma_cursor_next(&cursor, limit, &run))
            return done;
        const uint64_t bytes = run.length * run.count;
        if (bytes == 0 || bytes > limit || done + bytes > sample->bytes)
            return UINT64_MAX;
        for (uint64_t i = 0; i < bytes; i++, done++)
            if (sample->offsets[done] !=
                run.offset + (int64_t)(i / run.length) * run.stride + (int64_t)(i % run.length))
                return done;
    }
}

START_TEST(cursors_visit_the_type_map)
{
    struct seeded random = {(uint64_t)_i};
    for (int round = 0; round < ROUNDS; round++) {
        make_sample(&random, 1, got, &first);
        check_span(&first);
        ck_assert_uint_eq(walk(&random, &first), first.bytes);
        ch3rma_layout_release(first.buffer.layout);
    }
}
END_TEST

/* Directly, or by way of a packed copy, in pieces of whole elements. */
static void move_in_pieces(struct seeded *random, uint64_t bytes, int64_t unit,
                           ch3rma_kernel *kernel)
{
    static char packed[MOST_BYTES];
    struct ch3rma_cursor to;
    struct ch3rma_cursor from;
    ch3rma_cursor_start(&to, &first.buffer);
    ch3rma_cursor_start(&from, &second.buffer);
    while (bytes > 0) {
        uint64_t piece = (uint64_t)(unit * seeded_between(random, 1, random->state % 2 ? 9 : 3000));
        piece = piece < bytes ? piece : bytes;
        if (seeded_next(random) % 4) {
            ch3rma_cursor_transfer(&to, &from, piece, kernel);
        } else {
            ch3rma_cursor_pack(&from, packed, piece, ch3rma_copy_blocks);
            ch3rma_cursor_unpack(&to, packed, piece, kernel);
        }
        bytes -= piece;
    }
}

START_TEST(transfers_pair_the_type_maps)
{
    struct seeded random = {(uint64_t)_i};
    const int64_t unit = _i % 2 ? sizeof(uint32_t) : 1;
    ch3rma_kernel *sum = ch3rma_kernels[CH3RMA_OP_SUM][CH3RMA_ELEMENT_UINT32];
    seeded_fill(&random, source, ARENA_BYTES);
    for (int round = 0; round < ROUNDS; round++) {
        make_sample(&random, unit, got, &first);
        make_sample(&random, unit, source, &second);
        const uint64_t bytes = first.bytes < second.bytes ? first.bytes : second.bytes;
        memcpy(wanted, got, ARENA_BYTES);
        for (uint64_t i = 0; i < bytes; i += (uint64_t)unit) {
            char *to = wanted + ARENA_BYTES / 2 + first.offsets[i];
            const char *from = second.buffer.base + second.offsets[i];
            if (unit == 1)
                *to = *from;
            else
                ch3rma_single_kernels[CH3RMA_OP_SUM][CH3RMA_ELEMENT_UINT32](to, from);
        }
        move_in_pieces(&random, bytes, unit, unit == 1 ? ch3rma_copy_blocks : sum);
        ck_assert_msg(memcmp(got, wanted, ARENA_BYTES) == 0, "round %d", round);
        ch3rma_layout_release(first.buffer.layout);
        ch3rma_layout_release(second.buffer.layout);
    }
}
END_TEST

/* Irregular blocks, given many at a time, with a regular stretch or an empty block among them. */
START_TEST(lists_of_short_blocks_are_copied)
{
    enum { MOST_BLOCKS = 128 };
    static const int64_t lengths[][2] = {{4, 4},  {8, 8},   {16, 16}, {4, 16},
                                         {8, 32}, {16, 64}, {0, 70}};
    struct seeded random = {(uint64_t)_i};
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t *range = lengths[round % (sizeof lengths / sizeof *lengths)];
        struct ch3rma_layout *layout = begin(CH3RMA_ELEMENT_BYTE, 0);
        int64_t offset = -ARENA_BYTES / 4;
        first.bytes = 0;
        for (int64_t parts = seeded_between(&random, 1, 3); parts > 0; parts--) {
            int indices[MOST_BLOCKS];
            int sizes[MOST_BLOCKS];
            intptr_t addresses[MOST_BLOCKS];
            uint8_t units[MOST_BLOCKS];
            const int64_t count = seeded_between(&random, 1, MOST_BLOCKS);
            const int64_t most_gap = seeded_next(&random) % 4 ? 90 : 1;
            for (int64_t k = 0; k < count; k++) {
                const int64_t length = seeded_between(&random, range[0], range[1]);
                offset += seeded_between(&random, 0, most_gap);
                addresses[k] = indices[k] = (int)offset;
                sizes[k] = (int)length;
                units[k] = 1;
                for (int64_t byte = 0; byte < length; byte++)
                    first.offsets[first.bytes++] = offset++;
            }
            const struct ch3rma_block_list list = {.count = (size_t)count,
                                                   .lengths = sizes,
                                                   .length_step = range[0] != range[1],
                                                   .indices =
                                                       seeded_next(&random) % 2 ? indices : NULL,
                                                   .addresses = addresses,
                                                   .units = seeded_next(&random) % 2 ? units : NULL,
                                                   .unit = 1};
            ck_assert_int_eq(ch3rma_layout_add_list(layout, &list), CH3RMA_OK);
        }
        ck_assert_int_eq(ch3rma_layout_finish(layout), CH3RMA_OK);
        first.buffer = (struct ch3rma_buffer){got + ARENA_BYTES / 2, 1, layout};
        check_span(&first);
        memset(got, 0, sizeof got);
        memset(wanted, 0, sizeof wanted);
        for (uint64_t i = 0; i < first.bytes; i++)
            wanted[ARENA_BYTES / 2 + first.offsets[i]] = source[i] =
                (char)(seeded_next(&random) | 1);
        struct ch3rma_cursor cursor;
        ch3rma_cursor_start(&cursor, &first.buffer);
        ch3rma_cursor_unpack(&cursor, source, first.bytes, ch3rma_copy_blocks);
        ck_assert(memcmp(got, wanted, sizeof got) == 0);
        memset(wanted, 0, first.bytes + 1);
        ch3rma_cursor_start(&cursor, &first.buffer);
        ch3rma_cursor_pack(&cursor, wanted, first.bytes, ch3rma_copy_blocks);
        ck_assert(memcmp(wanted, source, first.bytes) == 0 && wanted[first.bytes] == 0);
        ch3rma_layout_release(layout);
    }
}
END_TEST

START_TEST(a_vector_is_one_run)
{
    struct ch3rma_layout *layout = vector(1000, 8, -24, 8);
    ck_assert_uint_eq(layout->run_count, 1);
    ck_assert_uint_eq(layout->blocks, 1000);
    ck_assert_int_eq(layout->runs[0].stride, -24);
    ck_assert(!layout->dense);
    ch3rma_layout_release(layout);
}
END_TEST

START_TEST(only_blocks_that_fill_the_extent_are_dense)
{
    struct ch3rma_layout *layout = vector(10, 8, 8, 80 + _i);
    ck_assert_uint_eq(layout->blocks, 1);
    ck_assert_int_eq(layout->dense, _i == 0);
    ch3rma_layout_release(layout);
}
END_TEST

static int kernel_calls;

static void counted_copy(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                         size_t length, size_t count)
{
    kernel_calls++;
    ch3rma_copy_blocks(to, to_stride, from, from_stride, length, count);
}

START_TEST(regular_shapes_take_one_kernel_call)
{
    const struct ch3rma_buffer shapes[] = {
        {source, 400, vector(1, 8, 8, 8)},     {source, 400, vector(1, 8, 8, 32)},
        {source, 4, vector(100, 8, 16, 1600)}, {source, 1, vector(400, 8, 24, 1)},
        {source, 1, vector(200, 16, 24, 1)},
    };
    const size_t count = sizeof shapes / sizeof *shapes;
    for (size_t pair = 0; pair < count * count; pair++) {
        struct ch3rma_cursor to;
        struct ch3rma_cursor from;
        ch3rma_cursor_start(&to, &shapes[pair / count]);
        ch3rma_cursor_start(&from, &shapes[pair % count]);
        to.base = got;
        kernel_calls = 0;
        ch3rma_cursor_transfer(&to, &from, 3200, counted_copy);
        ck_assert_msg(kernel_calls == 1, "pair %zu took %d calls", pair, kernel_calls);
    }
    for (size_t i = 0; i < count; i++)
        ch3rma_layout_release(shapes[i].layout);
}
END_TEST

START_TEST(absolute_addresses_need_no_base)
{
    char to[4] = "";
    struct ch3rma_layout *layout = begin(CH3RMA_ELEMENT_BYTE, 0);
    ck_assert_int_eq(ch3rma_layout_add(layout, (int64_t)(uintptr_t)to, sizeof to), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_layout_finish(layout), CH3RMA_OK);
    struct ch3rma_cursor cursor;
    ch3rma_cursor_start(&cursor, &(struct ch3rma_buffer){NULL, 1, layout});
    ch3rma_cursor_unpack(&cursor, "abc", sizeof to, ch3rma_copy_blocks);
    ck_assert_str_eq(to, "abc");
    ch3rma_layout_release(layout);
}
END_TEST

START_TEST(short_int_has_a_view_of_whole_elements)
{
    struct ch3rma_layout *layout = begin(CH3RMA_ELEMENT_SHORT_INT, 64);
    const int64_t starts[] = {0, 8, 32, 40};
    for (size_t i = 0; i < 4; i++) {
        ck_assert_int_eq(ch3rma_layout_add(layout, starts[i], 2), CH3RMA_OK);
        ck_assert_int_eq(ch3rma_layout_add(layout, starts[i] + 4, 4), CH3RMA_OK);
    }
    ck_assert_int_eq(ch3rma_layout_finish(layout), CH3RMA_OK);
    ck_assert_uint_eq(layout->size, 24);
    struct ch3rma_layout *whole = layout->whole;
    ch3rma_layout_hold(whole);
    ch3rma_layout_release(layout);
    ck_assert_ptr_eq(whole->whole, whole);
    ck_assert_uint_eq(whole->run_count, 1);
    ck_assert_mem_eq(whole->runs, (&(struct ch3rma_run){0, 16, 2, 32}), sizeof *whole->runs);
    ch3rma_layout_release(whole);
}
END_TEST

START_TEST(overflow_is_refused)
{
    int64_t low = 0;
    int64_t high = 0;
    struct ch3rma_layout *layout = vector(1, 8, 8, INT64_MAX / 4);
    ck_assert(ch3rma_layout_span(layout, 4, &low, &high));
    ck_assert(!ch3rma_layout_span(layout, 5, &low, &high));
    layout->extent = 0;
    ck_assert(!ch3rma_layout_span(layout, UINT64_C(1) << 61, &low, &high));
    ch3rma_layout_release(layout);

    layout = begin(CH3RMA_ELEMENT_BYTE, 1);
    ck_assert_int_eq(ch3rma_layout_add(layout, INT64_MAX - 4, 8), CH3RMA_ERR_TYPE);
    ck_assert_int_eq(ch3rma_layout_add(layout, INT64_MIN, 8), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_layout_add(layout, 8, 8), CH3RMA_ERR_TYPE);
    ch3rma_layout_release(layout);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("layout");
    tcase_add_loop_test(cases, cursors_visit_the_type_map, 0, SEEDS);
    tcase_add_loop_test(cases, transfers_pair_the_type_maps, 0, SEEDS);
    tcase_add_loop_test(cases, lists_of_short_blocks_are_copied, 0, SEEDS);
    tcase_add_test(cases, a_vector_is_one_run);
    tcase_add_loop_test(cases, only_blocks_that_fill_the_extent_are_dense, 0, 2);
    tcase_add_test(cases, regular_shapes_take_one_kernel_call);
    tcase_add_test(cases, absolute_addresses_need_no_base);
    tcase_add_test(cases, short_int_has_a_view_of_whole_elements);
    tcase_add_test(cases, overflow_is_refused);
    return run_cases("layout", cases);
}
