/* Private to src/layout: copies an irregular type of short blocks. */
#ifndef CH3RMA_LAYOUT_LIST_H
#define CH3RMA_LAYOUT_LIST_H

#include "layout/layout.h"

/* Between one item and its packed bytes. False, having done nothing, for another kind of layout. */
bool ch3rma_copy_list(const struct ch3rma_layout *layout, char *item, char *packed, bool packs);

#endif
