#include "agent/apply_list.h"

static bool has_whole_units(const struct ch3rma_listed_blocks *blocks, uint32_t unit)
{
    const uint64_t count = blocks->shortest == blocks->longest ? 1 : blocks->count;
    const bool is_power_of_two = (unit & (unit - 1)) == 0;
    uint32_t rests = 0;
    for (uint64_t k = 0; k < count && unit != 1; k++) {
        const uint32_t length = ch3rma_listed_block_at(blocks->list, k).length;
        rests |= is_power_of_two ? length & (unit - 1) : length % unit;
    }
    return rests == 0;
}

bool ch3rma_list_measure(const struct ch3rma_decoded *decoded, uint32_t unit,
                         struct ch3rma_list *list)
{
    uint64_t bytes = 0;
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    uint64_t shortest = UINT64_MAX;
    uint64_t longest = 0;
    for (uint64_t k = 0; k < decoded->listed; k++) {
        const struct ch3rma_listed_block block = ch3rma_listed_block_at(decoded->list, k);
        bytes += block.length;
        shortest = ch3rma_min(shortest, block.length);
        longest = ch3rma_max(longest, block.length);
        low = ch3rma_min(low, block.offset);
        high = ch3rma_max(high, (uint64_t)block.offset + block.length);
    }
    *list = (struct ch3rma_list){
        {decoded->list, decoded->listed, shortest, longest}, (uint32_t)low, (uint32_t)(high - low)};
    return bytes == decoded->command.length && high - low <= UINT32_MAX &&
           has_whole_units(&list->blocks, unit);
}

void ch3rma_list_apply(const struct ch3rma_decoded *decoded, const struct ch3rma_list *list,
                       char *reply, ch3rma_kernel *kernel)
{
    char *base = ch3rma_pointer(decoded->command.address);
    if (reply != NULL)
        ch3rma_copy_listed(&list->blocks, base, reply, true);
    if (kernel == ch3rma_copy_blocks) {
        ch3rma_copy_listed(&list->blocks, base, decoded->operands, false);
        return;
    }
    const char *operands = decoded->operands;
    for (uint64_t k = 0; kernel != NULL && k < decoded->listed; k++) {
        const struct ch3rma_listed_block block = ch3rma_listed_block_at(decoded->list, k);
        kernel(base + block.offset, 0, operands, 0, block.length, 1);
        operands += block.length;
    }
}
