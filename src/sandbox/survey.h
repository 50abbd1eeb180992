/*
 * Records which paths differ from the template, in each snapshot and in what a sandbox leaves. No request
 * waits for it: the files queue as snapshots that no row names, and one aide after another reads several.
 */
#pragma once

#include "sandbox/snapshots.h"

struct survey;

void survey_snapshot(struct snapshot *snapshot);

/* For one that is about to end. NULL if none is wanted, which the next two take. */
struct survey *survey_of_remains(const struct sandbox *sandbox);
/* Whether it destroys the body itself, since a machine must first write out what only it knows. */
bool survey_ends_body(const struct survey *survey);
/*
 * Takes the survey, and unless it ends the body, the answer to a destroy with WARDEN_KEEPS_FILES. With
 * `waits` it returns only once nothing is left under the body's id.
 */
void survey_begin(struct survey *survey, const struct warden_reply *destroyed, bool waits);

void surveys_close(void);
