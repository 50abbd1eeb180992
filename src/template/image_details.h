/* Between an image's configuration and a template's details. */
#pragma once

#include "base/json.h"

/* In a Dockerfile, its value is the ready command. */
#define READY_LABEL "dev.hutch.ready"

/* `config` is hostile. Gives a reference. */
int details_from_config(const json_t *config, json_t **ret, struct error *err);
/* What an image has no field for travels in a label, so that an import gives the same template. */
json_t *config_from_details(const json_t *details);
