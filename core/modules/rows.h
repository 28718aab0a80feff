/* Parts that move values between rows.
 *
 * A *map* is a hidden int64 column that gives, for each of its rows, a row of some collection,
 * counted through the whole batch. It has no validity: -1 stands for none, and `nullable` says
 * whether that can occur. Each function gives a column for the events of `setup`, and makes it only
 * once in a job. */
#ifndef BEAMLET_MODULES_ROWS_H
#define BEAMLET_MODULES_ROWS_H

#include "plan/setup.h"

/* ---- take.c ---- */

/* The values of a column at the rows of a map, under a name for messages. */
bl_column bl_take_rows(bl_setup *setup, const char *name, bl_column values, bl_column map);
/* A map that goes through `map`, and then through `further`. */
bl_column bl_chain_maps(bl_setup *setup, bl_column map, bl_column further);

/* ---- subsets.c ---- */

/* A column of any subset. It is missing in the events that its own lacks. */
bl_column bl_fetch(bl_setup *setup, bl_column column);
/* A column whose maker sets the collection's offsets, or BL_NO_COLUMN if the source does. */
bl_column bl_rows_maker(bl_setup *setup, int collection);
/* Declares that a part needs a collection's offsets, and gives a column that has them. */
bl_column bl_use_rows(bl_setup *part, int collection);
/* Whether each event is in a subset. */
bl_column bl_membership(bl_setup *setup, const char *name, int subset);

/* ---- maps.c ---- */

/* From each row of a collection to its event. */
bl_column bl_map_to_events(bl_setup *setup, int collection);
/* From each event to one of its rows of a collection. */
bl_column bl_map_to_nth(bl_setup *setup, int collection, int64_t nth);
/* Follows an integer column of event-local row numbers into a collection. If the column is a link,
 * it follows its rows through `select`, so the collection need only be related to the link's. */
BL_MUST_USE bl_status bl_map_by_index(bl_setup *setup, bl_column index, int collection,
                                      bl_column *map, bl_error *error);
/* A map into a collection as event-local row numbers. A gap stops the job, with a message about the
 * `link` that the map came from. */
bl_column bl_local_rows(bl_setup *setup, const char *name, bl_column map, int collection,
                        bl_column link);

/* In a part: fills a map that has the rows of `column`. It leads to their events, or with `firsts`,
 * which is on the host, to the rows that count up from each event's entry there, unless that is -1.
 */
BL_MUST_USE bl_status bl_spread_events(bl_batch *batch, bl_column column, const int64_t *firsts,
                                       int64_t *map, bl_error *error);

#endif
