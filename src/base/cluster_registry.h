#pragma once

#include "base/cluster_config.h"
#include "base/image_name.h"

/* The one repository under cluster.registry that a fleet uses. */
#define PARCEL_REPOSITORY "parcels"

/* Gives the address, with its port, at which it speaks TLS. */
int cluster_registry_locate(const struct cluster_config *config, struct address *ret, struct error *err);
