/* Which memory a window exposes, and the regions and remote keys of a dynamic one. */
#ifndef CH3RMA_WINLIST_REGIONS_H
#define CH3RMA_WINLIST_REGIONS_H

#include "am/format.h"
#include "dreg/span.h"
#include "winlist/winlist.h"

/* ---- Under the host lock ---- */

/* OK unless the bytes overlap an attached region. */
ch3rma_status ch3rma_regions_check_attach(const struct ch3rma_exposure *exposure, uint64_t start,
                                          uint64_t size);

/* Takes any size. Where regions overlap, every attach still needs its own detach, but only one of
 * them stays exposed. */
ch3rma_status ch3rma_regions_attach(struct ch3rma_exposure *exposure, uint64_t start,
                                    uint64_t size);

/* An error, which changes nothing, if the address is inside a region. Its key is dead on return.
 * Sets `size` to that of the region that started there, or 0. */
ch3rma_status ch3rma_regions_detach(struct ch3rma_exposure *exposure, uint64_t start,
                                    uint64_t *size);

/* The bytes from the first to the last of the regions around the address that are less than `reach`
 * apart. False if the address is in none. */
bool ch3rma_regions_cluster(const struct ch3rma_exposure *exposure, uint64_t address,
                            uint64_t reach, struct ch3rma_span *bytes);

/* Whether each page that has any of the bytes also has some of a region that is surely attached. */
bool ch3rma_regions_touch_every_page(const struct ch3rma_exposure *exposure,
                                     struct ch3rma_span bytes);

/* Once the window is off the list. */
void ch3rma_regions_destroy(struct ch3rma_exposure *exposure);

/* ---- Under the host lock or the winlist lock ---- */

/* Whether every byte of the blocks is exposed. For any flavor. */
bool ch3rma_exposure_covers(const struct ch3rma_exposure *exposure, uint64_t address,
                            uint64_t length, struct ch3rma_stride blocks);

/* ---- For the agent ---- */

/* Under the winlist lock: the key of the region at `address`. If that has none yet, this asks for
 * ch3rma_regions_pin_requested, and the origin must ask again. */
struct ch3rma_region_key ch3rma_regions_key(struct ch3rma_exposure *exposure, uint64_t address);

/* Without the winlist lock, so that other threads go on serving while the device registers. */
void ch3rma_regions_pin_requested(void);

#endif
